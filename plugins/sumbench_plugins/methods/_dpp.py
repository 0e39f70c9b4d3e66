"""Determinantal point processes, in which a set Y has probability det L_Y / det(L + I).

A kernel is given by its `rows`, one for each step: L = rows @ rows.T.
"""

import math

import numpy as np
from torch import Tensor

from sumbench_plugins.methods._fast import gram, log_determinant

#: Added to the diagonal of L_Y, which is singular if Y has duplicates or outnumbers the width.
JITTER = 1e-6


def dpp_loss(rows: Tensor, chosen: Tensor) -> Tensor:
    """Minus the log-probability of the steps whose indices are `chosen`."""
    exact = rows.double()
    loss = _kernel_log_determinant(exact, 1.0) - _kernel_log_determinant(exact[chosen], JITTER)
    return loss.to(rows.dtype)


def _kernel_log_determinant(rows: Tensor, added_diagonal: float) -> Tensor:
    steps, width = rows.shape
    if steps <= width:
        return log_determinant(gram(rows), added_diagonal)
    # The smaller product has the same eigenvalues, but for the zeros.
    zeros = steps - width
    return log_determinant(gram(rows.T), added_diagonal) + zeros * math.log(added_diagonal)


def likely_set(rows: np.ndarray) -> np.ndarray:
    """A set with a large det L_Y, as a mask, from one greedy pass over the steps.

    A step is kept if adding it to those kept gains more log det than dropping it from those kept
    or not yet visited. Both sets are held as width x width sums, so time is linear in the steps.
    """
    rows = rows.astype(np.float64)
    chosen = np.zeros(len(rows), bool)
    kept = JITTER * np.eye(rows.shape[1])
    not_dropped = kept + rows.T @ rows
    for step, row in enumerate(rows):
        own = np.outer(row, row)
        others = not_dropped - own
        # Neither growth exceeds L_ii + JITTER, which settles most steps without a solve.
        if row @ row + JITTER > 1 and _growth(kept, row) * _growth(others, row) > 1:
            chosen[step], kept = True, kept + own
        else:
            not_dropped = others
    return chosen


def _growth(scatter: np.ndarray, row: np.ndarray) -> float:
    """The factor by which a set's determinant grows when `row` joins it."""
    return JITTER * (1 + row @ np.linalg.solve(scatter, row))
