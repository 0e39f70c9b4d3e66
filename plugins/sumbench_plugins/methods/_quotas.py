"""Shares a summary out among the classes."""

from collections.abc import Callable

import numpy as np


def proportional(sizes: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """By largest remainder, with ties drawn by lot."""
    quotas, remainders = np.divmod(sizes * k, sizes.sum())
    order = np.lexsort([rng.random(len(sizes)), -remainders])
    quotas[order[: k - quotas.sum()]] += 1
    return quotas


def equal(sizes: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """The classes take turns, and one that runs out leaves its turns to the others."""
    lots = rng.random(len(sizes))
    turns = np.concatenate([np.arange(size) + lot for size, lot in zip(sizes, lots, strict=True)])
    takers = np.arange(len(sizes)).repeat(sizes)[np.argsort(turns)[:k]]
    return np.bincount(takers, minlength=len(sizes))


def by_class(
    labels: np.ndarray, quotas: np.ndarray, choose: Callable[[np.ndarray, int], np.ndarray]
) -> np.ndarray:
    """What `choose(rows, quota)` gives for each class, merged so that any start keeps the mix."""
    filled = np.flatnonzero(quotas)
    chosen = [choose(np.flatnonzero(labels == label), quotas[label]) for label in filled]
    places = [(np.arange(len(rows)) + 0.5) / len(rows) for rows in chosen]
    return np.concatenate(chosen)[np.argsort(np.concatenate(places), kind="stable")]
