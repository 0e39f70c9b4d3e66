"""Gradient descent, as every network here takes it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

import sumbench

T = TypeVar("T")
#: The terms of a loss, by the names of their curves.
Losses = dict[str, Tensor]


class Descent:
    """Adam on some modules, with its state in the checkpoints. No other module gets gradients."""

    def __init__(
        self,
        name: str,
        modules: Iterable[nn.Module],
        context: sumbench.Context,
        *,
        lr: float,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        self.context, self.clip = context, clip
        self.parameters = [parameter for module in modules for parameter in module.parameters()]
        adam = context.adam(self.parameters, lr=lr, weight_decay=weight_decay)
        self.optimiser = context.keep(f"{name}_optimiser", adam)

    def update(self, batch: Iterable[Losses]) -> None:
        """One step along the summed gradients. A lazy batch holds one graph at a time."""
        done = []
        for losses in batch:
            torch.stack(list(losses.values())).sum().backward(inputs=self.parameters)
            done.append({name: loss.detach() for name, loss in losses.items()})
        if self.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.clip)
        self.optimiser.step()
        self.optimiser.zero_grad()
        for losses in done:  # last, since logging waits for the device
            self.context.log(**losses)

    def minimise(
        self,
        losses: Callable[[T, sumbench.Context], Losses],
        items: Sequence[T],
        epochs: int,
        batch_size: int = 1,
    ) -> None:
        """A whole phase of training."""
        for _ in self.context.epochs(epochs):
            for batch in self.context.batches(len(items), batch_size):
                self.update(losses(items[index], self.context) for index in batch)
        self.optimiser.state.clear()  # a later phase need not hold and checkpoint it
