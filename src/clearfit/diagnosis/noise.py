"""How far a mean of losses can stray by chance."""

import numpy as np

# Chance alone goes this many standard errors to one side in about 1 fit in 300.
BEYOND_NOISE = 2.75


def standard_errors_above(losses: np.ndarray, others: np.ndarray, *, paired: bool) -> float:
    """By how many standard errors the mean of `losses` exceeds that of `others`.

    A few huge losses widen the standard error as much as they raise the mean, and would hide
    a difference that is plain. So the losses are also compared with their top tenth cut level.
    """
    if min(len(losses), len(others)) < 2:
        return 0.0
    cap = np.quantile(np.concatenate([losses, others]), 0.9)
    scores = []
    for a, b in (losses, others), (np.minimum(losses, cap), np.minimum(others, cap)):
        noise = np.sqrt(np.var(a - b, ddof=1) / len(a)) if paired else noise_between(a, b)
        scores.append((a.mean() - b.mean()) / noise if noise else 0.0)
    return float(max(scores))


def noise_between(a: np.ndarray, b: np.ndarray) -> float:
    """The standard error of the difference between the means of two independent samples."""
    return float(np.sqrt(sum(np.var(side) / max(len(side) - 1, 1) for side in (a, b))))
