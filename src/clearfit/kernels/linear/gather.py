"""Copies a few columns out of a matrix, or shifts a few, in the form that descent reads."""

from typing import Any

import numpy as np
from scipy import sparse

from clearfit.kernels.compile import kernel
from clearfit.kernels.linear.layout import compressed, frozen, lines_of
from clearfit.kernels.threads import map_parts
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, store

_BAND = 8
_ENTRIES_PER_PART = 60_000


@kernel
def _copy_dense(
    x: Any, step: int, by_rows: bool, columns: Any, centre: Any, root: Any, out: np.ndarray
) -> None:
    count, n_rows = out.shape
    if by_rows:
        for top in range(0, n_rows, _BAND):
            for place in range(count):
                source, target = pointer(x, columns[place]), pointer(out, place * n_rows)
                ahead, shift = pointer(x, columns[min(place + 6, count - 1)]), centre[place]
                for row in range(top, min(top + _BAND, n_rows)):
                    prefetch(ahead, row * step)
                    target[row] = (source[row * step] - shift) * pointer(root, 0)[row]
        return
    for place in range(count):
        source, target = pointer(x, columns[place] * step), pointer(out, place * n_rows)
        ahead = pointer(x, columns[min(place + 1, count - 1)] * step)
        for row in range(0, n_rows, lanes(out)):
            prefetch(ahead, row)
            left = n_rows - row
            value = load_as(out, source, row, left) - centre[place]
            store(target, row, value * load(root, row, left), left)


@kernel
def _find_entries(indices: Any, place_of: np.ndarray, first: int, found: np.ndarray) -> tuple:
    """Note the entries in placed columns until `found` is full: how many, and where it stopped."""
    count, places, notes, at = 0, pointer(place_of, 0), pointer(found, 0), pointer(indices, 0)
    entry = first
    while entry < len(indices) and count < len(found) // 2:
        stop = min(len(indices), entry + len(found) - count)
        for position in range(entry, stop):
            notes[count] = position
            count += places[at[position]] >= 0
        entry = stop
    return count, entry


@kernel
def _sort_by_column(
    starts: Any, entries: Any, places: Any, cursors: Any, order: Any, rows: Any
) -> None:
    row = 0
    for at in range(len(entries)):
        while np.intp(starts[row + 1]) <= entries[at]:
            row += 1
        slot = cursors[places[at]]
        cursors[places[at]] += 1
        order[slot], rows[slot] = entries[at], row


@kernel
def _shift_rows(given: Any, place_of: Any, shifted: Any, shifts: Any, made: Any) -> None:
    values, indices, starts = given
    new_values, new_indices, new_starts = pointer(made[0], 0), pointer(made[1], 0), made[2]
    end = 0
    for row in range(len(starts) - 1):
        head = end
        for at in range(len(shifted)):
            new_values[end], new_indices[end] = -shifts[at], shifted[at]
            end += 1
        for entry in range(starts[row], starts[row + 1]):
            place = place_of[indices[entry]]
            if place >= 0:
                new_values[head + place] += values[entry]
            else:
                new_values[end], new_indices[end] = values[entry], indices[entry]
                end += 1
        new_starts[row + 1] = end


@kernel
def _mark(indices: Any, marks: np.ndarray) -> None:
    for entry in range(len(indices)):
        marks[indices[entry]] = True


@kernel
def _renumber(indices: Any, place_of: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(indices)):
        out[entry] = place_of[indices[entry]]


def stored_columns(X: Any) -> np.ndarray:
    """Which columns of a sparse matrix have entries."""
    if X.format == "csc":
        return np.diff(X.indptr) > 0
    marks = np.zeros(X.shape[1], bool)
    _mark(compressed(X)[1], marks)
    return marks


def only_columns(X: Any, columns: np.ndarray) -> Any:
    """``X[:, columns]``, for ascending columns that hold all the entries. It shares X's values."""
    indices, starts = X.indices, X.indptr
    if X.format == "csc":
        starts = np.append(starts[columns], starts[-1])
    else:
        place_of, indices = np.empty(X.shape[1], indices.dtype), np.empty_like(indices)
        place_of[columns] = np.arange(len(columns))
        _renumber(compressed(X)[1], place_of, indices)
    return type(X)((X.data, indices, starts), shape=(X.shape[0], len(columns)))


@kernel
def _count_streaks(values: Any, indices: Any, starts: Any, counted: Any, streaks: Any) -> int:
    """Per column, the counted rows before its first zero. Gives their number; −1 if all fail."""
    done = 0
    for row in range(len(counted)):
        if counted[row]:
            unbroken = 0
            for entry in range(starts[row], starts[row + 1]):
                if streaks[indices[entry]] == done and values[entry] != 0:
                    streaks[indices[entry]] += 1
                    unbroken += 1
            if unbroken == 0:
                return -1
            done += 1
    return done


def full_columns(X: Any, counted: np.ndarray) -> np.ndarray:
    """The columns of a sparse matrix that have no zero in the `counted` rows."""
    if X.format == "csc":
        long = np.flatnonzero(np.diff(X.indptr) >= max(counted.sum(), 1))
        return long[full_columns(X[:, long].tocsr(), counted)] if len(long) else long
    streaks = np.zeros(X.shape[1], np.intp)
    done = _count_streaks(*compressed(X), counted, streaks)
    return np.flatnonzero(streaks == done) if done > 0 else np.zeros(0, np.intp)


def shifted_rows(X: Any, shift: np.ndarray) -> sparse.csr_array:
    """``X − shift`` for CSR, and a shift of a few columns. These come first in every row."""
    shifted = np.flatnonzero(shift != 0)
    place_of = np.full(X.shape[1], -1, np.int32)
    place_of[shifted] = np.arange(len(shifted))
    most = X.nnz + X.shape[0] * len(shifted)
    index = np.int32 if max(most, X.shape[1]) < 2**31 else np.int64
    values, indices, starts = np.empty(most), np.empty(most, index), np.zeros(X.shape[0] + 1, index)
    _shift_rows(compressed(X), place_of, shifted, shift[shifted], (values, indices, starts))
    return sparse.csr_array((values[: starts[-1]], indices[: starts[-1]], starts), X.shape)


def dense_columns(
    X: np.ndarray, columns: np.ndarray, centre: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """``(X[:, columns] − centre) * root[:, None]``, as float64 in Fortran order."""
    out = np.empty((len(columns), len(X)))
    size = -(-len(columns) // (out.size // _ENTRIES_PER_PART + 1))
    source, root = lines_of(X), frozen(root)

    def copy(part: slice) -> None:
        _copy_dense(*source, columns[part], centre[part], root, out[part])

    map_parts(copy, [slice(first, first + size) for first in range(0, len(columns), size)])
    return out.T


def sparse_columns(X: Any, columns: np.ndarray) -> sparse.csc_array:
    """``X[:, columns]`` as CSC, for ascending columns."""
    if X.format == "csc" or X.nnz == 0:
        return sparse.csc_array(X[:, columns])
    _, indices, starts = compressed(X)
    place_of = np.full(X.shape[1], -1, np.int32)
    place_of[columns] = np.arange(len(columns))
    found, entry = [], 0
    while entry < X.nnz:
        room = np.empty(1 << 15, np.intp)
        count, entry = _find_entries(indices[: X.nnz], place_of, entry, room)
        found.append(room[:count])
    entries = np.concatenate(found)
    places = place_of[X.indices[entries]]
    ends = np.append(0, np.bincount(places, minlength=len(columns)).cumsum())
    order, rows = np.empty_like(entries), np.empty(len(entries), X.indices.dtype)
    _sort_by_column(starts, entries, places, ends.copy(), order, rows)
    parts = (X.data[order], rows, ends.astype(rows.dtype))
    return sparse.csc_array(parts, shape=(X.shape[0], len(columns)))
