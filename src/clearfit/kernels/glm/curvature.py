"""Adds a tile of rows to the Hessian of a loss with one or several scores per row.

For each pair of outputs the Hessian has a block Σ h·z·zᵀ, where h is the row's curvature for that
pair and z holds its chosen columns, less their shifts, and then a 1. Only each block's upper
triangle is to be read.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.linear.tables import Dense, Sparse, by_storage
from clearfit.kernels.product import multiply
from clearfit.kernels.vectors import lanes, load, load_as, pointer, store

_PANEL = 32


class Curvature(NamedTuple):
    """The sums and their working space. `places` is only for sparse rows."""

    blocks: np.ndarray
    columns: np.ndarray
    shift: np.ndarray
    scratch: np.ndarray
    places: np.ndarray


NO_CURVATURE = Curvature(
    np.zeros((0, 0, 0)), np.zeros(0, np.intp), np.zeros(0), np.zeros((2, 0)), np.zeros(0, np.intp)
)


@inlined
def _add_dense(table: Dense, first: int, count: int, h: Any, curvature: Curvature) -> None:
    values, step, by_rows, _, _ = table
    blocks, columns, shift, scratch, _ = curvature
    pairs, size, wide = blocks.shape
    z, weighted = pointer(scratch, 0), pointer(scratch, scratch.shape[1])
    row_step, column_step = (step, 1) if by_rows else (1, step)
    for row in range(count):
        x = pointer(values, (first + row) * row_step)
        if by_rows and size > table.n_columns:
            for at in range(0, size - 1, lanes(z)):
                left = size - 1 - at
                store(z, row * wide + at, load_as(z, x, at, left) - load(shift, at, left))
        else:
            for place in range(size - 1):
                z[row * wide + place] = x[columns[place] * column_step] - shift[place]
        z[row * wide + size - 1] = 1.0
    for pair in range(pairs):
        for row in range(count):
            for at in range(row * wide, row * wide + wide, lanes(z)):
                store(weighted, at, load(z, at) * h[pair, row])
        for start in range(0, size, _PANEL):
            end = start + _PANEL if start + _PANEL < size else size
            right, out = pointer(z, start), pointer(blocks, pair * size * wide + start)
            multiply(end, end - start, count, weighted, 1, wide, right, wide, out, wide, True)


@inlined
def _add_sparse(table: Sparse, first: int, count: int, h: Any, curvature: Curvature) -> None:
    """Shifted columns and the 1 are in every row, so they stay at the head of the row's list."""
    values, indices, starts, _, width = table
    blocks, _, shift, scratch, places = curvature
    size, _, pairs = blocks.shape
    z, by_pair = pointer(scratch, 0), pointer(scratch, scratch.shape[1])
    listed = pointer(places, width)
    always = 0
    for place in range(size):
        if place == size - 1 or shift[place] != 0:
            listed[always] = place
            always += 1
    z[size - 1] = 1.0
    for row in range(count):
        for item in range(always - 1):
            z[listed[item]] = -shift[listed[item]]
        length = always
        for entry in range(starts[first + row], starts[first + row + 1]):
            place = places[indices[entry]]
            if place >= 0:
                z[place] = values[entry] - shift[place]
                listed[length] = place
                length += shift[place] == 0
        for pair in range(pairs):
            by_pair[pair] = h[pair, row]
        for item in range(length):
            a = listed[item]
            for other in range(item, length):
                b = listed[other]
                out = pointer(blocks, (a * size + b if a < b else b * size + a) * pairs)
                product = z[a] * z[b]
                if pairs == 1:
                    out[0] += product * by_pair[0]
                else:
                    for at in range(0, pairs, lanes(out)):
                        store(out, at, load(out, at) + load(by_pair, at) * product)


add_curvature = by_storage(_add_dense, _add_sparse)


def new_curvature(
    table: Dense | Sparse, columns: np.ndarray, shift: np.ndarray, pairs: int, tile: int
) -> tuple[Curvature, np.ndarray]:
    """Zero sums, and a view of them as (pairs, columns + 1, columns + 1)."""
    size = len(columns) + 1
    if isinstance(table, Dense):
        wide = padded(size, np.float64)
        memory = aligned_zeros((2 * tile + pairs * size) * wide, np.float64)
        scratch = memory[: 2 * tile * wide].reshape(2, -1)
        blocks = memory[2 * tile * wide :].reshape(pairs, size, wide)
        return Curvature(blocks, columns, shift, scratch, NO_CURVATURE.places), blocks[..., :size]
    deep = 1 if pairs == 1 else padded(pairs, np.float64)
    blocks = np.zeros((size, size, deep))
    places = np.full(table.n_columns + size + 1, -1)
    places[columns] = np.arange(size - 1)
    # The kernel copies `deep` curvatures per row, so its caller must hold as many.
    scratch = np.zeros((2, max(size, deep)))
    return Curvature(blocks, columns, shift, scratch, places), blocks.transpose(2, 0, 1)[:pairs]
