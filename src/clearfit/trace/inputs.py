"""Checks on the numbers that people type in."""

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError


def finite_array(name: str, values: ArrayLike) -> np.ndarray:
    """A float64 copy of `values`."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must hold numbers only, in rows of equal length.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers, with none missing.")
    return array


def finite_vector(name: str, values: ArrayLike, size: int, each: str) -> np.ndarray:
    """`size` numbers, given as a list, a row or a column. `each` says what one number is for."""
    array = finite_array(name, values)
    if array.size != size or array.squeeze().ndim > 1:
        raise InputError(
            f"{name} must hold {counted(size, 'number')}, one for each {each}, "
            f"but its shape is {array.shape}."
        )
    return array.ravel()


def finite_number(name: str, value: ArrayLike, lowest: float = -np.inf) -> float:
    array = finite_array(name, value)
    if array.size != 1 or array.item() < lowest:
        bound = f" of at least {lowest:g}" if np.isfinite(lowest) else ""
        raise InputError(f"{name} must be one number{bound}.")
    return array.item()


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
