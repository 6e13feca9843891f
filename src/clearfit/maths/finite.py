"""The check for NaN and infinity."""

from typing import Any

import numpy as np

from clearfit.errors import InputError


def require_finite(values: Any, name: str) -> None:
    """Raise an error that names the argument, if an array or sparse matrix is not all finite."""
    stored = values if isinstance(values, np.ndarray) else values.data
    if stored.size < 100_000:
        if np.isfinite(stored).all():
            return
    else:
        # A sum needs no array of flags.
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(stored.sum()):
                return
    bad = np.argwhere(~np.isfinite(stored))
    if len(bad) == 0:
        return
    first = tuple(bad[0])
    place = first if stored is values else [axis[first] for axis in values.tocoo().coords]
    where = f"column {place[1]}" if len(place) == 2 else f"position {place[0]}"
    kind = "NaN" if np.isnan(stored[first]) else "infinity"
    raise InputError(f"Input {name} contains {kind}, in {where}. Fill in or remove such values.")
