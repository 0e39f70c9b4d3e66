"""vsLSTM and dppLSTM against their equations, and DPP inference against determinants."""

from itertools import combinations

import numpy as np
import pytest
import torch

from methods.fitting import dpp_surprise, in_float64, mean, planted_videos
from sumbench_plugins.methods._dpp import JITTER, dpp_loss, likely_set
from sumbench_plugins.methods.dpplstm import DppLstm
from sumbench_plugins.methods.vslstm import VsLstm

STEPS = 12
(VIDEO,) = planted_videos(STEPS, seed=2)


def read_both_ways(reader, x):
    h0, c0 = torch.tanh(reader.start(mean(x)))[None].chunk(2, dim=1)

    def state_after(steps):
        return reader.lstm(steps, (h0, c0))[0][-1]

    rows = [[x[t], state_after(x[: t + 1]), state_after(x[t:].flip(0))] for t in range(STEPS)]
    return torch.stack([torch.cat(row) for row in rows])


def squared_error(scores, targets):
    return mean((s - y) ** 2 for s, y in zip(scores, targets.tolist(), strict=True))


def greedy_by_determinants(kernel):
    def log_det(steps):
        block = kernel[np.ix_(steps, steps)]
        return np.linalg.slogdet(block + JITTER * np.eye(len(steps))).logabsdet

    kept = []
    for i in range(len(kernel)):
        later = list(range(i + 1, len(kernel)))
        gain_by_adding = log_det([*kept, i]) - log_det(kept)
        gain_by_dropping = log_det(kept + later) - log_det([*kept, i, *later])
        if gain_by_adding > gain_by_dropping:
            kept.append(i)
    return kept


def test_losses_equal_the_equations():
    method = DppLstm(hidden=5)
    context = in_float64(method)
    states = read_both_ways(method.reader, context.tensor(VIDEO.features))
    s, phi = method.scorer(states)[:, 0], method.embedder(states)
    keyframes = [t for t in range(STEPS) if VIDEO.labels.keyframes[t]]
    assert len(keyframes) > 1

    torch.testing.assert_close(
        method.importance_losses(VIDEO, context) | method.keyframe_losses(VIDEO, context),
        {
            "importance": squared_error(s, VIDEO.labels.importance),
            "keyframe": squared_error(s, VIDEO.labels.keyframes),
            "dpp": dpp_surprise(s, phi, keyframes, JITTER),
        },
    )


@pytest.mark.parametrize("width", [2, 4, 9])
def test_dpp_loss_and_its_gradient_at_any_rank(width):
    torch.manual_seed(0)
    rows, chosen = torch.randn(6, width, dtype=torch.float64, requires_grad=True), [0, 2, 5]
    losses = dpp_loss(rows, torch.tensor(chosen)), dpp_surprise([1] * 6, rows, chosen, JITTER)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, rows) for loss in losses))


def test_dpp_probabilities_of_all_sets_sum_to_one():
    torch.manual_seed(0)
    rows = torch.randn(5, 3)
    sets = [steps for size in range(6) for steps in combinations(range(5), size)]
    total = sum(torch.exp(-dpp_loss(rows, torch.tensor(s, dtype=torch.long))) for s in sets)
    assert total.item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("steps", "width"), [(1, 3), (8, 12), (10, 10), (20, 6)])
def test_inference_equals_the_greedy_pass_over_determinants(steps, width):
    rng, decisions = np.random.default_rng(0), set()
    for _ in range(30):
        rows = rng.normal(size=(steps, width)) * rng.uniform(0, 2, (steps, 1))
        kept = likely_set(rows)
        assert np.flatnonzero(kept).tolist() == greedy_by_determinants(rows @ rows.T)
        decisions |= set(kept.tolist())
    assert decisions == {True, False}


@torch.no_grad()
def test_dpplstm_scores_the_diagonal_and_raises_the_kept_steps():
    method = DppLstm(hidden=16)
    context = in_float64(method)
    method.scorer[-1].bias += 3
    method.embedder[0].weight *= 30  # so that the steps differ enough for some to be kept
    states = method.reader(context.tensor(VIDEO.features))
    s, phi = method.scorer(states)[:, 0].numpy(), method.embedder(states).numpy()
    kernel = np.outer(s, s) * (phi @ phi.T)
    kept = greedy_by_determinants(kernel)
    assert 0 < len(kept) < STEPS

    expected = [kernel[t, t] + (max(s) if t in kept else 0) for t in range(STEPS)]
    assert method.score(VIDEO, context).scores == pytest.approx(expected)


@torch.no_grad()
def test_vslstm_lifts_negative_scores_and_keeps_their_differences():
    method = VsLstm(hidden=5)
    context = in_float64(method)
    method.scorer[-1].bias -= 10
    raw, scores = method.importance(VIDEO, context), method.score(VIDEO, context).scores
    assert raw.max() < 0 < scores.min()
    assert np.diff(scores) == pytest.approx(raw.diff().numpy())
