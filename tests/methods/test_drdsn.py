"""DR-DSN against its equations, written out one element at a time."""

import math
from itertools import permutations, product

import pytest
import torch

from methods.fitting import cosine, cross_entropy, fit, in_float64, mean, planted_videos
from sumbench_plugins.methods import drdsn

(VIDEO,) = planted_videos(7)


def reward(x, actions, far_steps):
    chosen = [t for t, action in enumerate(actions) if action]
    if not chosen:
        return 0.0

    def dissimilarity(i, j):
        return 1 if far_steps is not None and abs(i - j) > far_steps else 1 - cosine(x[i], x[j])

    pairs = list(permutations(chosen, 2))
    diversity = mean(dissimilarity(i, j) for i, j in pairs) if pairs else 0
    gaps = (min((step - x[j]).square().sum() for j in chosen) for step in x)
    return float(diversity + math.exp(-mean(gaps))) / 2


@pytest.mark.parametrize("far_steps", [None, 0, 2])
def test_rewards_of_every_summary_equal_the_equations(far_steps):
    x = torch.randn(5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    actions = torch.tensor(list(product([0, 1], repeat=5)), dtype=torch.float64)
    expected = [reward(x / x.norm(dim=1, keepdim=True), a, far_steps) for a in actions]
    assert drdsn.episode_rewards(x, actions, far_steps).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("plugin", [drdsn.DrDsn, drdsn.DrDsnSupervised])
def test_losses_equal_the_equations(plugin):
    method, baseline = plugin(hidden=4, sigma=0.2, far_steps=3), 0.3
    context = in_float64(method)
    x = context.tensor(VIDEO.features)
    s = method.selector(x).sigmoid()
    torch.manual_seed(0)
    episodes = (torch.rand(5, len(s)) < s).tolist()

    def log_probability(actions):
        return mean((p if a else 1 - p).log() for p, a in zip(s, actions, strict=True))

    expected = {
        "policy": -sum((reward(x, a, 3) - baseline) * log_probability(a) for a in episodes),
        "length": 0.01 * (mean(s) - 0.2) ** 2,
    }
    if method.supervised:
        expected["keyframe"] = cross_entropy(s, VIDEO.labels.keyframes.tolist())
    torch.manual_seed(0)
    losses, mean_reward = method.play(VIDEO, baseline, context)
    torch.testing.assert_close(losses, expected)
    assert mean_reward.item() == pytest.approx(mean(reward(x, a, 3) for a in episodes))


def test_each_video_has_its_own_running_baseline(monkeypatch):
    videos, history, play = planted_videos(7, 9), {7: [], 9: []}, drdsn.DrDsn.play

    def recorded(method, video, baseline, context):
        losses, reward = play(method, video, baseline, context)
        history[len(video.features)].append((baseline.item(), reward.item()))
        return losses, reward

    monkeypatch.setattr(drdsn.DrDsn, "play", recorded)
    fit(drdsn.DrDsn(epochs=3, hidden=4), videos)
    for (b0, r0), (b1, r1), (b2, _) in history.values():
        assert [b0, b1, b2] == pytest.approx([0, 0.1 * r0, 0.9 * b1 + 0.1 * r1])
