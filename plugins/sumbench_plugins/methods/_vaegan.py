"""The networks that teach SUM-GAN's selector. Sequences are (steps, batch, width)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sumbench_plugins.methods._rollout import roll_out

LAYERS = 2


class Code(NamedTuple):
    """A batch of sequences as encoded. All but `states` are (layers, batch, hidden)."""

    #: The top layer's state after each step.
    states: Tensor
    mean: Tensor
    variance: Tensor
    cells: Tensor

    def prior_loss(self) -> Tensor:
        """For each sequence, the KL divergence of its latent from N(0, I)."""
        return (self.mean.square() + self.variance - self.variance.log() - 1).sum(dim=(0, 2)) / 2


class Encoder(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, LAYERS)
        self.mean, self.variance = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)

    def forward(self, sequences: Tensor) -> Code:
        states, (last, cells) = self.lstm(sequences)
        return Code(states, self.mean(last), functional.softplus(self.variance(last)), cells)


class Decoder(nn.Module):
    """Draws a latent, and emits the steps from last to first, each from the one before."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        inputs = [width] + [hidden] * (LAYERS - 1)
        self.layers = nn.ModuleList(nn.LSTMCell(size, hidden) for size in inputs)
        self.output = nn.Linear(hidden, width)

    def forward(self, code: Code) -> Tensor:
        latent = code.mean + code.variance.sqrt() * torch.randn_like(code.mean)
        return roll_out(self.layers, self.output, latent, code.cells, len(code.states)).flip(0)


class Verdict(NamedTuple):
    #: (batch, hidden): the last state, phi in the paper.
    summaries: Tensor
    #: (batch,): high for a sequence that looks like an original.
    logits: Tensor


class Discriminator(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, LAYERS)
        self.output = nn.Linear(hidden, 1)

    def forward(self, original: Tensor, reconstructions: Tensor) -> Verdict:
        """Judge them all in one batch, the original first."""
        states, _ = self.lstm(torch.cat([original[:, None], reconstructions], dim=1))
        return Verdict(states[-1], self.output(states[-1]).squeeze(1))
