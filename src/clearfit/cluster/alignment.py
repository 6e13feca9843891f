"""Cuts X, y and whatever else belongs to the rows into common blocks, from one computation.

Dask's shuffles (behind `merge`, `set_index`, `sort_values` and others) put a partition's rows in
another order on each run. Its optimiser gives X and y a shuffle each, with only their own columns,
and the two then disagree. So collections that were shuffled are taken as they were written, where
they share the shuffle's tasks, and are always computed in one graph.
"""

from collections.abc import Callable, Hashable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.core import get_dependencies
from dask.delayed import Delayed
from scipy import sparse

from clearfit.cluster.blocks import (
    Blocks,
    Call,
    Collection,
    compute,
    has_barrier,
    key_name,
    needs_holding,
    stand_in,
)
from clearfit.cluster.connection import is_lazy
from clearfit.cluster.memory import can_gather
from clearfit.errors import InputError


class Aligned(NamedTuple):
    """Each block is ``(start, parts)``: its first row's position, and its piece of each by name."""

    blocks: Blocks
    n_rows: int
    is_shuffled: bool


def align(named: Mapping[str, Any]) -> Aligned:
    """Blocks cut as the first Dask collection is. None and single numbers go to every block."""
    lazy = {name: data for name, data in named.items() if is_lazy(data) and data.ndim}
    held = {name: _in_memory(data) for name, data in named.items() if name not in lazy}
    lengths = {name: data.shape[0] for name, data in held.items() if np.ndim(data)}
    pieces, is_shuffled = _pieces(lazy, list(lengths))
    if is_held := needs_holding(*pieces.values()):
        (pieces,) = dask.persist(pieces, optimize_graph=False)
    heights = compute(*(_heights(lazy[name], blocks) for name, blocks in pieces.items()))
    edges = {name: np.cumsum([0, *each]) for name, each in zip(lazy, heights, strict=True)}
    counts = {name: int(each[-1]) for name, each in edges.items()} | lengths
    lead = next(iter(lazy))
    for name, count in counts.items():
        if count != counts[lead]:
            raise InputError(
                f"{lead} and {name} have inconsistent numbers of samples: "
                f"{counts[lead]} and {count}."
            )
    if not counts[lead]:
        raise InputError(f"{lead} has no rows.")
    blocks = []
    for first, last in pairwise(np.unique(edges[lead]).tolist()):
        own = held | {name: held[name][first:last] for name in lengths}
        cut = [_rows_between(pieces[name], edges[name], first, last) for name in lazy]
        blocks.append(dask.delayed(_called)(Call(_block, first, list(lazy), own), cut))
    together = Blocks.of(blocks)
    return Aligned(together.kept() if is_held else together, counts[lead], is_shuffled)


def gathered(user: str, **named: Any) -> list[Any]:
    """The collections in this process, for a `user` that cannot work on blocks."""
    blocks, n_rows, _ = align(named)
    X: Collection = named.get("X")
    if is_lazy(X) and X.ndim == 2 and not sparse.issparse(stand_in(X)):
        width = len(X.columns) if hasattr(X, "columns") else np.nan_to_num(X.shape[1])
        if not can_gather(size := 8 * n_rows * width):
            raise InputError(
                f"{user} needs these rows in one process, and they take {size / 1e9:.1f} GB. Pass "
                "fewer at a time, or use Ridge or LogisticRegression, which work on Dask blocks."
            )
    parts = blocks.map(_only, [name for name in named if is_lazy(named[name])])
    return [
        _joined([block[name] for block in parts]) if is_lazy(data) else data
        for name, data in named.items()
    ]


def computed_in_order(data: Collection, name: str) -> Any:
    """One collection in this process, for rows that are there already."""
    _pieces({name: data}, ["X"])
    return compute(data)[0]


def outputs_beside(method: Callable[[Any], np.ndarray], **named: Any) -> list[Any]:
    """``method(X)`` and the other collections, in this process. X itself stays in its blocks."""
    parts = align(named).blocks.map(_with_outputs, method)
    return [_joined([block[name] for block in parts]) for name in named]


def _in_memory(data: Any) -> Any:
    if is_lazy(data):
        return compute(data)[0]
    is_sliceable = data is None or sparse.issparse(data) or hasattr(data, "columns")
    return data if is_sliceable else np.asarray(data)


def _pieces(
    lazy: Mapping[str, Collection], in_memory: list[str]
) -> tuple[dict[str, list[Delayed]], bool]:
    """Each collection's blocks of whole rows, and whether they come out of a shuffle."""
    # The optimised graphs read only the columns that are used, so they come first.
    for optimise in (True, False):
        pieces = {name: _blocks_of(data, optimise) for name, data in lazy.items()}
        shuffles = {name: _shuffles(blocks) for name, blocks in pieces.items()}
        shuffles |= dict.fromkeys(in_memory, frozenset())
        if len(set(shuffles.values())) == 1:
            return pieces, any(shuffles.values())
    raise InputError(
        f"{' and '.join(shuffles)} do not come from one run of a Dask shuffle (merge, set_index, "
        "sort_values and the like), so their rows may be out of step. Pass columns of one Dask "
        "frame, or call .persist() on the frame before taking them from it."
    )


def _blocks_of(data: Collection, optimise: bool) -> list[Delayed]:
    if hasattr(data, "to_dask_array"):
        # Fusing would give each collection its own copy of the steps that they share.
        return (data.optimize(fuse=False) if optimise else data).to_delayed(optimize_graph=False)
    if np.isnan(data.shape[1:]).any():
        data = data.copy().compute_chunk_sizes()
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()


def _shuffles(blocks: list[Delayed]) -> frozenset[str]:
    """The names of the shuffles that deal out these blocks' rows.

    A shuffle's outputs are the tasks that wait at its barrier. One that all the blocks depend on
    gives them an aggregate, such as the groups' means, and not their rows.
    """
    if not has_barrier(blocks):
        return frozenset()
    graph = dict(blocks[0].dask)

    def outputs(block: Delayed) -> set[Hashable]:
        found: set[Hashable] = set()
        seen, waiting = {block.key}, [block.key]
        while waiting:
            needs = get_dependencies(graph, key := waiting.pop())
            # Rechunking an array has a barrier too, but keeps the order.
            if any("barrier" in key_name(need) for need in needs) and "rechunk" not in key_name(
                key
            ):
                found.add(key)
            else:
                waiting += needs - seen
                seen |= needs
        return found

    each = [outputs(block) for block in blocks]
    own = set.union(*each) - (set.intersection(*each) if len(each) > 1 else set())
    return frozenset(map(key_name, own))


def _heights(data: Collection, blocks: list[Delayed]) -> list[int | Delayed]:
    known = data.chunks[0] if hasattr(data, "numblocks") else [np.nan]
    return [block.shape[0] for block in blocks] if np.isnan(known).any() else list(known)


def _rows_between(blocks: list[Delayed], edges: np.ndarray, first: int, last: int) -> list[Any]:
    """The blocks that hold these rows, each with its height and the range wanted of it."""
    return [
        [blocks[at], int(edges[at + 1] - top), max(first - top, 0), last - top]
        for at in range(edges.searchsorted(first, "right") - 1, edges.searchsorted(last))
        if (top := int(edges[at])) < edges[at + 1]
    ]


def _called(call: Call, cuts: list[list[Any]]) -> object:
    return call(cuts)


def _block(
    cuts: list[list[Any]], start: int, names: list[str], held: dict[str, Any]
) -> tuple[int, dict[str, Any]]:
    parts = {}
    for name, cut in zip(names, cuts, strict=True):
        if any(block.shape[0] != height for block, height, *_ in cut):
            raise InputError(f"{name} has other rows each time that it is computed. Persist it.")
        parts[name] = _joined([_sliced(block, *rest) for block, *rest in cut])
    return start, parts | held


def _sliced(block: Any, height: int, first: int, last: int) -> Any:
    if first == 0 and last >= height:
        return block
    return block.iloc[first:last] if hasattr(block, "iloc") else block[first:last]


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1 or not np.ndim(parts[0]):
        return parts[0]
    if hasattr(parts[0], "iloc"):
        import pandas

        return pandas.concat(parts)
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def _only(block: tuple[int, dict[str, Any]], names: list[str]) -> dict[str, Any]:
    return {name: block[1][name] for name in names}


def _with_outputs(
    block: tuple[int, dict[str, Any]], method: Callable[[Any], np.ndarray]
) -> dict[str, Any]:
    return block[1] | {"X": method(block[1]["X"])}
