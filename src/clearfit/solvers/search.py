"""Choosing a penalty from its cross-validated losses."""

import numpy as np

# A default grid is widened at most this often on account of its best value.
MOST_WIDENINGS = 4


def mean_and_error(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the last axis, the folds, and its standard error."""
    count = losses.shape[-1]
    return losses.mean(axis=-1), losses.std(axis=-1) / np.sqrt(max(count - 1, 1))


def choose(alphas: np.ndarray, loss: np.ndarray, error: np.ndarray, rule: str) -> int:
    """The position of the least loss or, for "1se", of the largest α within its standard error."""
    best = int(np.where(np.isnan(loss), np.inf, loss).argmin())
    if rule == "best":
        return best
    return int(np.where(loss <= loss[best] + error[best], alphas, -np.inf).argmax())


def falls_to_the_end(loss: np.ndarray, stretch: int) -> bool:
    """Whether the last loss is the least, and the last `stretch` steps still gained something."""
    before = loss[-min(stretch + 1, len(loss))]
    last = abs(loss[-1])
    # Below a ten-billionth of where they began, losses differ by rounding alone.
    is_real = before - loss[-1] > 1e-6 * last and last > 1e-10 * abs(loss[0])
    return bool(loss[-1] <= loss.min() and is_real)
