"""Supervised SUM-GDA at full width on TVSum, against its equations in plain eager PyTorch."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from timing import DEFAULT_DATA_DIR, race, report
from torch import Tensor, nn

import sumbench
from sumbench.core.training import Training
from sumbench_plugins.methods.sumgda import JITTER, SumGda

FOLDS = 5


class PlainSumGda(nn.Module):
    """Eqs. 1 to 9, as they are written."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, hidden, bias=False) for _ in range(3))
        self.feed_forward = nn.Sequential(
            nn.Linear(hidden, hidden), nn.Dropout(dropout), nn.LayerNorm(hidden, 1e-6)
        )
        self.regression = nn.Sequential(
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.LayerNorm(hidden, 1e-6),
            nn.Linear(hidden, 1),
            nn.Sigmoid(),
        )
        self.embedding = nn.Linear(hidden, hidden)

    def forward(self, x: Tensor, keyframes: Tensor) -> Tensor:
        alpha = torch.softmax(self.query(x) @ self.key(x).T / self.key.out_features**0.5, dim=0)
        d = torch.prod(1 - alpha, dim=1)
        hidden = self.feed_forward((d / d.sum())[:, None] * self.value(x))
        y, phi = self.regression(hidden).squeeze(1), self.embedding(hidden)
        kernel = y[:, None] * y * torch.exp(-(torch.cdist(phi, phi) ** 2))
        identity, chosen = torch.eye(len(x), device=x.device), keyframes > 0
        subset = (kernel + JITTER * y**2 * identity)[chosen][:, chosen]
        variation = torch.logdet(kernel + identity) - torch.logdet(subset)
        return nn.functional.binary_cross_entropy(y, keyframes, reduction="sum") + variation


def train_ours(method: SumGda, videos: Sequence[sumbench.Video], device: str) -> float:
    """The last epoch's mean loss."""
    training = Training(device=device)
    training.set_up(method, videos[0].features.shape[1])
    method.fit(videos, training)
    return sum(curve[-1][1] for curve in training.curves.values())


def train_plain(method: SumGda, videos: Sequence[sumbench.Video], device: str) -> float:
    """The same, from the same weights and in the same order."""
    training, width = Training(device=device), videos[0].features.shape[1]
    training.set_up(method, width)
    model = PlainSumGda(width, method.hidden, method.dropout).to(device)
    start = method.network.state_dict()
    model.load_state_dict({name.removeprefix("attention."): start[name] for name in start})
    optimiser = torch.optim.Adam(model.parameters(), method.lr, weight_decay=method.weight_decay)
    for _ in training.epochs(method.epochs):
        losses = []
        for video in training.shuffled(videos):
            arrays = video.features, video.require_labels().keyframes
            loss = model(*(torch.tensor(array, device=device) for array in arrays))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
    return float(np.mean(losses))


def matrix_product_peak(device: str) -> float:
    """Operations a second on large square matrices: the best of several tries."""
    size, seconds = 2048, []
    matrix = torch.randn(size, size, device=device)
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def count_operations(method: SumGda, videos: Sequence[sumbench.Video], device: str) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        train_ours(method, videos, device)
    return counter.get_total_flops()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=DEFAULT_DATA_DIR)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--epochs", type=int, help="default: 1 on a CPU, 10 on a GPU")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    device, on_cpu = options.device, options.device == "cpu"

    videos = list(sumbench.read_h5(options.data_dir / "tvsum_resnet18.h5").videos.values())
    folds = [
        [video for at, video in enumerate(videos) if at % FOLDS != fold]
        for fold in range(1 if on_cpu else FOLDS)
    ]
    method = SumGda(epochs=options.epochs or (1 if on_cpu else 10))

    # The two draw different dropout masks, so they can agree closely only without dropout.
    exact = SumGda(epochs=1, dropout=0)
    losses = [train(exact, folds[0][:8], device) for train in (train_ours, train_plain)]
    print("mean loss over 8 steps without dropout: ours {:.3f}, plain {:.3f}".format(*losses))
    np.testing.assert_allclose(*losses, rtol=0.01)

    ours, plain = race(
        lambda: np.mean([train_ours(method, fold, device) for fold in folds]),
        lambda: np.mean([train_plain(method, fold, device) for fold in folds]),
        rounds=options.rounds,
    )
    print(f"mean loss of the last epoch: ours {ours.result:.1f}, plain {plain.result:.1f}")
    np.testing.assert_allclose(ours.result, plain.result, rtol=0.1)

    work = method.epochs * sum(count_operations(SumGda(epochs=1), fold, device) for fold in folds)
    rate, peak = work / ours.median, matrix_product_peak(device)
    print(f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the peak of {peak / 1e9:.0f}")
    report(ours, plain, peer_name="plain PyTorch")


if __name__ == "__main__":
    main()
