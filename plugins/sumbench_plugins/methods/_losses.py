"""Terms that several methods use to train without labels."""

import torch
from torch import Tensor
from torch.nn import functional


def length_loss(logits: Tensor, sigma: float) -> Tensor:
    """How far the mean score is from `sigma`."""
    return (torch.sigmoid(logits).mean() - sigma).abs()


def repelling_loss(embeddings: Tensor) -> Tensor:
    """The mean cosine between two different steps."""
    # For unit rows, the sum over all pairs is the squared norm of their sum.
    unit, steps = functional.normalize(embeddings, dim=1), len(embeddings)
    return (unit.sum(dim=0).square().sum() - unit.square().sum()) / max(steps * (steps - 1), 1)
