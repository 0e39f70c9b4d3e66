from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import spearmanr, zscore
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity

import sumbench
from methods.fitting import fit, planted_videos
from sumbench_plugins.methods import kindred
from sumbench_plugins.methods.kindred import Kindred, Recipe


def with_importance(features, importance):
    return sumbench.make_video(features, importance=importance, keyframes=importance > 0.9)


def test_the_regression_equals_scikit_learn_with_each_video_weighing_the_same():
    videos = planted_videos(30, 7, 12, 20)
    fitted = fit(Kindred(), videos)
    inputs = [video.features - video.features.mean(axis=0) for video in videos]
    penalty = fitted.curve("penalty")[0] * sum(rows.var(axis=0).sum() for rows in inputs)
    ranks = [video.labels.importance.argsort().argsort() / len(video.picks) for video in videos]
    oracle = Ridge(penalty, fit_intercept=False).fit(
        np.concatenate(inputs),
        np.concatenate([rank - rank.mean() for rank in ranks]),
        np.concatenate([np.full(len(rank), 1 / len(rank)) for rank in ranks]),
    )
    np.testing.assert_allclose(fitted.method.model["coefficients"][0], oracle.coef_, atol=1e-5)


def test_sharing_weighs_every_steps_score_by_its_cosine():
    (video,) = planted_videos(40)
    looks, places = kindred.views(video)
    rng = np.random.default_rng(0)
    coefficients = [rng.normal(size=view.shape[1]) for view in (looks, places)]

    own = zscore(zscore(looks @ coefficients[0]) + 0.5 * zscore(places @ coefficients[1]))
    shared = zscore(cosine_similarity(gaussian_filter1d(looks, 2, axis=0)) @ own)
    expected = zscore(gaussian_filter1d(0.2 * own + 0.8 * shared, 2))
    (found,) = kindred.scores_by_recipe(video, coefficients, [Recipe(0.5, 0.8, 2)])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_it_learns_a_planted_signal_and_does_not_blur_one_that_changes_every_step():
    fitted = fit(Kindred(), planted_videos(*[30] * 10))
    assert fitted.curve("blur") == [0]
    for video in planted_videos(40, 60, seed=1):
        assert spearmanr(fitted.scores(video), video.labels.importance).statistic > 0.8


def test_it_turns_to_the_position_where_the_frames_say_nothing():
    rng = np.random.default_rng(0)
    *train, test = (with_importance(rng.normal(size=(50, 8)), np.hanning(50)) for _ in range(11))
    fitted = fit(Kindred(), train)
    assert fitted.curve("position") == [1]
    assert spearmanr(fitted.scores(test), test.labels.importance).statistic > 0.8


def test_a_harsh_rater_counts_as_much_as_a_generous_one():
    (video,) = planted_videos(4)
    ratings = np.array([[1, 2, 2, 1], [1, 3, 4, 5]]).repeat(15, axis=1)
    ranks = kindred.mean_rank(replace(video, labels=replace(video.labels, ratings=ratings)))
    np.testing.assert_allclose(ranks, (np.array([2.5, 5.5, 6.5, 5.5]) / 2 - 2.5) / 4)
