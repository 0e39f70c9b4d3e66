"""What the harness relies on, for every registered video method."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from methods.fitting import Fitted, fit, planted_videos
from sumbench.core.params import configure, parameters
from sumbench.core.registry import Registry
from sumbench.core.state import load_state, save_state
from sumbench.core.training import Training

METHODS = [plugin for plugin in Registry().all("method") if plugin.task == "video"]
NETWORKS = [plugin for plugin in METHODS if "epochs" in parameters(plugin)]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
VIDEOS = planted_videos(9, 5, 12)
(UNSEEN,) = planted_videos(14, seed=1)


def each(plugins):
    return pytest.mark.parametrize("plugin", plugins, ids=lambda plugin: plugin.name)


def small(plugin):
    # A high learning rate, so that any state that is lost shows in the scores.
    wanted = {"epochs": 2, "hidden": 8, "batch": 2, "lr": 0.01}
    return configure(plugin, {name: wanted[name] for name in wanted.keys() & parameters(plugin)})


def assert_usable(scores, video):
    assert scores.shape == (len(video.features),)
    assert np.isfinite(scores).all()


def assert_same(found, expected, device):
    """To the bit on a CPU. A GPU may add in any order."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=0 if device == "cpu" else 1e-3)


class Stopped(Exception):
    pass


def test_no_method_is_left_out_as_broken():
    registry = Registry()
    registry.all("method")
    assert not registry.broken


@each(METHODS)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("width", [1, 37])
def test_trains_on_and_scores_videos_of_1_2_and_59_steps(plugin, width, device):
    videos = planted_videos(1, 2, 59, width=width)
    fitted = fit(small(plugin), videos, Training(device=device))
    for video in videos:
        assert_usable(fitted.scores(video), video)


@each(NETWORKS)
def test_a_blank_or_frozen_video_gets_scores_that_can_be_selected(plugin):
    stills = [replace(UNSEEN, features=np.full_like(UNSEEN.features, value)) for value in (0, 0.3)]
    fitted = fit(small(plugin), stills)
    for video in [*stills, UNSEEN]:
        assert fitted.scores(video).min() > 0


@each(METHODS)
@pytest.mark.parametrize("device", DEVICES)
def test_the_same_seed_gives_the_same_scores(plugin, device):
    first, second = (fit(small(plugin), VIDEOS, Training(3, device)) for _ in range(2))
    assert_same(second.scores(UNSEEN), first.scores(UNSEEN), device)


@each(NETWORKS)
def test_another_seed_gives_other_scores(plugin):
    first, second = (fit(small(plugin), VIDEOS, Training(seed)) for seed in (3, 4))
    assert not np.allclose(first.scores(UNSEEN), second.scores(UNSEEN))


@each(NETWORKS)
@pytest.mark.parametrize("device", DEVICES)
def test_scoring_between_epochs_does_not_disturb_training(plugin, device):
    watched = Fitted(small(plugin), Training(device=device))
    watched.training.after_epoch = lambda epochs: watched.scores(UNSEEN)
    fit(watched.method, VIDEOS, watched.training)
    unwatched = fit(small(plugin), VIDEOS, Training(device=device))
    assert_same(watched.scores(UNSEEN), unwatched.scores(UNSEEN), device)


@each(NETWORKS)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("epoch", ["first", "last"])
def test_a_stop_in_mid_epoch_changes_nothing(plugin, epoch, device, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CHECKPOINT_SECONDS", "0")
    all_reports, later_reports = [], []
    whole = fit(small(plugin), VIDEOS, Training(0, device, on_progress=all_reports.append))

    # Progress is reported after each step and each epoch, and the reporting step is lost.
    stop_at = 1 if epoch == "first" else len(all_reports) - 2
    reports = count()

    def stop(share):
        if next(reports) == stop_at:
            raise Stopped

    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(Stopped):
        fit(small(plugin), VIDEOS, Training(0, device, checkpoint=checkpoint, on_progress=stop))
    resuming = Training(0, device, checkpoint=checkpoint, on_progress=later_reports.append)
    resumed = fit(small(plugin), VIDEOS, resuming)

    assert len(later_reports) < len(all_reports)
    assert_same(resumed.scores(UNSEEN), whole.scores(UNSEEN), device)
    if device == "cpu":
        assert resuming.curves == whole.training.curves


@each(METHODS)
@pytest.mark.parametrize("device", DEVICES)
def test_saved_weights_score_the_same_without_fit(plugin, device, tmp_path):
    trained = fit(small(plugin), VIDEOS, Training(device=device))
    save_state(tmp_path / "weights", trained.training.weights)
    loaded = Fitted(small(plugin), Training(device=device))
    loaded.training.set_up(loaded.method, 8, load_state(tmp_path / "weights", device))
    assert_same(loaded.scores(UNSEEN), trained.scores(UNSEEN), device)


@each(NETWORKS)
def test_epochs_and_hidden_alone_make_it_small(plugin):
    training = fit(plugin(epochs=1, hidden=32), VIDEOS).training
    networks = [kept for kept in training._kept.values() if hasattr(kept, "parameters")]
    assert sum(p.numel() for network in networks for p in network.parameters()) < 200_000
    assert training.epoch <= 2  # one for each phase


@each(NETWORKS)
@pytest.mark.parametrize("device", DEVICES)
def test_takes_a_step_at_its_default_size(plugin, device):
    (video,) = planted_videos(2, width=1024)
    no_pretraining = dict.fromkeys({"pretrain_epochs"} & parameters(plugin).keys(), 0)
    fitted = fit(plugin(epochs=1, **no_pretraining), [video], Training(device=device))
    assert fitted.training.curves
    assert_usable(fitted.scores(video), video)
