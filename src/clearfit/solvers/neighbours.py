"""Vecchia's sparse approximate inverse, H⁻¹ ≈ UᵀU, which undoes correlation between columns.

Row j of U is the residual of column j on the few earlier columns that are most correlated with it
in a sample of the rows, scaled to length 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from clearfit.kernels.threads import map_parts
from clearfit.solvers.blas import one_blas_thread
from clearfit.solvers.design import Design, Rows

# As many as a pixel has. More gain little, and add the sample's noise.
_NEIGHBOURS = 8
# The rows to sample, which show a correlation to about 1/√rows, and the passes that each size may
# cost. The first rows gain the most.
_BUDGETS = ((1024, 4.5), (512, 9), (256, 50))
# The correlations of this many columns with all earlier ones stay in the cache.
_BAND = 128
# If none of this many columns has a neighbour, too few others have one to repay the search.
_PROBES = 64
# No column is taken to be explained by its neighbours beyond this share of its variance.
_LEAST_UNEXPLAINED = 1e-4


class Neighbourhoods:
    """Each column's neighbours in a `sample`. `live` may mark further coordinates, with none."""

    def __init__(self, sample: Rows, centre: np.ndarray, live: np.ndarray) -> None:
        columns = _unit_columns(sample, centre, live)
        with one_blas_thread():
            bands = map_parts(partial(_band, columns), range(0, len(columns), _BAND)[::-1])
        self._places, self._correlations = map(np.concatenate, zip(*bands[::-1], strict=True))

    def inverse(self, diagonal: np.ndarray, l2: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplies rows by UᵀU, for a Hessian with this `diagonal`, of which `l2` is a part."""
        places, (size, count) = self._places, self._places.shape
        loss_share = np.maximum(1 - l2 / diagonal, 0.0)
        roots = np.sqrt(loss_share * (1 - _LEAST_UNEXPLAINED))[places]
        blocks = self._correlations * roots[:, :, None] * roots[:, None, :]
        blocks[:, range(count), range(count)] = 1.0
        rows = np.linalg.solve(blocks, np.eye(count)[-1])
        rows /= np.sqrt(rows[:, -1:]) * np.sqrt(diagonal)[places]
        starts = np.arange(size + 1) * count
        factor = sparse.csr_array((rows.ravel(), places.ravel(), starts), (size, size))
        transposed = factor.T
        return lambda vectors: np.ascontiguousarray((transposed @ (factor @ vectors.T)).T)


def find_neighbours(
    design: Design, centre: np.ndarray, live: np.ndarray, pass_cost: float
) -> Neighbourhoods | None:
    """Of dense columns, unless there are none, or the search costs too many passes."""
    width = design.n_columns
    for rows, passes in _BUDGETS:
        # Nanoseconds, as in `glm/plan.py`: Python, the sample's copies, and the products.
        cost = 2e6 + width * (10 * rows + width * (2 + rows / 60)) + design.pass_overhead
        if rows <= design.n_rows and cost < passes * pass_cost:
            if width > 4 * _PROBES and not _has_neighbours(design, centre, live):
                return None
            return Neighbourhoods(design.sample(design.n_rows // rows), centre, live)
    return None


def _unit_columns(sample: Rows, centre: np.ndarray, live: np.ndarray) -> np.ndarray:
    Z = sample.X - centre
    if sample.weight is not None:
        Z *= np.sqrt(sample.weight)[:, None]
    Z *= live[: len(centre)] / np.maximum(np.sqrt(np.einsum("ip,ip->p", Z, Z)), 1e-150)
    columns = np.zeros((len(live), len(Z)), np.float32)
    columns[: len(centre)] = Z.T
    return columns


def _by_chance(columns: np.ndarray) -> float:
    """Somewhat above the largest of p chance correlations, which is about √(2·log p / rows)."""
    return np.sqrt(3 * np.log(len(columns)) / columns.shape[1])


def _has_neighbours(design: Design, centre: np.ndarray, live: np.ndarray) -> bool:
    columns = _unit_columns(design.sample(design.n_rows // _BUDGETS[-1][0]), centre, live)
    probes = np.arange(_PROBES) * len(centre) // _PROBES
    with one_blas_thread():
        sizes = np.abs(columns[probes] @ columns.T)
    sizes[range(_PROBES), probes] = 0.0
    # Among all these pairs, chance reaches further than among one column's.
    return bool(sizes.max() > 1.2 * _by_chance(columns))


def _band(columns: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """For a band of unit `columns`: each one's neighbours and then itself, and their correlations.

    A neighbour that chance could explain is given none.
    """
    band = columns[first : first + _BAND]
    own = first + np.arange(len(band))
    sizes = np.abs(band @ columns[: own[-1] + 1].T)
    sizes[:, first:] *= np.tri(len(band), k=-1, dtype=bool)
    count = min(_NEIGHBOURS, sizes.shape[1])
    nearest = np.argpartition(sizes, -count)[:, -count:]
    places = np.column_stack([nearest, own])
    members = columns[places]
    members[:, :-1][np.take_along_axis(sizes, nearest, axis=1) <= _by_chance(columns)] = 0.0
    return places, members @ members.mT
