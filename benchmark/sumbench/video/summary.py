"""From scores to a summary: frame scores, shot means, and an exact knapsack."""

import numpy as np

from sumbench.api.errors import BenchError

#: Shots x budget frames. The knapsack keeps one byte for each.
MAX_KNAPSACK_CELLS = 2**31


def spread(scores: np.ndarray, picks: np.ndarray, n_frames: int) -> np.ndarray:
    """Give each frame the score of the last pick at or before it."""
    spans = np.diff(picks, append=n_frames)
    spans[0] += picks[0]
    return np.repeat(scores, spans)


def shot_lengths(shots: np.ndarray) -> np.ndarray:
    return shots[:, 1] - shots[:, 0] + 1


def summarise(frame_scores: np.ndarray, shots: np.ndarray, capacity: int) -> np.ndarray:
    """The frames, as a mask, of the shots with the best total of mean scores that fit."""
    lengths = shot_lengths(shots)
    # Rounding decides ties, so each total must equal a peer's `scores[first : last + 1].sum()`.
    # `reduceat` adds in that same order once each shot starts with a zero.
    starts = shots[:, 0]
    totals = np.add.reduceat(np.insert(frame_scores, starts, 0), starts + np.arange(len(starts)))
    means = totals / lengths.astype(frame_scores.dtype)
    return np.repeat(knapsack(means, lengths, capacity), lengths)


def knapsack(values: np.ndarray, weights: np.ndarray, capacity: int) -> np.ndarray:
    """The best 0/1 choice, as a mask. Earlier items win ties, and a worthless one is left."""
    if len(values) * capacity > MAX_KNAPSACK_CELLS:
        raise BenchError(
            f"{len(values):,} shots with a budget of {capacity:,} frames are over the limit of "
            f"{MAX_KNAPSACK_CELLS:,} for their product. Use longer shots."
        )
    best = np.zeros(capacity + 1)
    improves = np.zeros((len(values), capacity + 1), bool)
    sizes = weights.tolist()
    for value, size, improved in zip(values.tolist(), sizes, improves, strict=True):
        if size <= capacity:
            with_item, without = best[: capacity + 1 - size] + value, best[size:]
            np.greater(with_item, without, out=improved[size:])
            np.maximum(with_item, without, out=without)

    chosen, room = np.zeros(len(values), bool), capacity
    for item in reversed(range(len(values))):
        if improves[item, room]:
            chosen[item] = True
            room -= sizes[item]
    return chosen


def references_from_ratings(ratings: np.ndarray, shots: np.ndarray, capacity: int) -> np.ndarray:
    """Each rater's summary, made as TVSum's are."""
    return np.array([summarise(rating, shots, capacity) for rating in ratings.astype(np.float64)])


def keyframes_of(
    importance: np.ndarray, picks: np.ndarray, shots: np.ndarray, capacity: int
) -> np.ndarray:
    """Mark the most important step of each shot in the summary of `importance`."""
    chosen = summarise(spread(importance, picks, shots[-1, 1] + 1), shots, capacity)
    keyframes = np.zeros(len(picks), np.float32)
    for first, last in shots[chosen[shots[:, 0]]]:
        start, stop = np.searchsorted(picks, [first, last + 1])
        if start < stop:
            keyframes[start + importance[start:stop].argmax()] = 1
    return keyframes
