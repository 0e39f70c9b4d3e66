"""How far a method is from random selection, with an interval that holds for one seed too."""

import numpy as np

from sumbench.core.statistics import Estimate


def gain_over_random(method: np.ndarray, random: np.ndarray) -> Estimate:
    """From (seeds, items) and (draws, items) values: the mean difference, and its 95% interval.

    It is Welch's t interval over three sources of chance: the items, on which the two are paired,
    the random draws, and the method's seeds. A bootstrap would be too narrow for so few runs. One
    seed shows no spread, so then the method is taken to vary as much as random draws do.
    """
    from scipy.special import stdtrit

    differences = method.mean(axis=0) - random.mean(axis=0)
    by_seed, by_draw = method.mean(axis=1), random.mean(axis=1)
    samples = [(differences, 1 / len(differences))]
    if len(by_seed) > 1:
        samples += [(by_seed, 1 / len(by_seed)), (by_draw, 1 / len(by_draw))]
    else:
        samples += [(by_draw, 1 + 1 / len(by_draw))]
    terms = [
        (weight * sample.var(ddof=1), len(sample) - 1)
        for sample, weight in samples
        if len(sample) > 1
    ]

    mean, variance = float(differences.mean()), sum(term for term, _ in terms)
    if not variance:
        return Estimate(mean, mean, mean)
    freedom = 1 / sum((term / variance) ** 2 / degrees for term, degrees in terms)
    margin = float(stdtrit(freedom, 0.975) * variance**0.5)
    return Estimate(mean, mean - margin, mean + margin)
