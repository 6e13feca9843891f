"""Deals the rows of a design into new blocks, each a fair sample of them all.

A network that met the blocks of a sorted table one after another would forget each class as it
learned the next. Dask's `rechunk` moves the rows, through the workers' disks if need be.
"""

import dask
import dask.array
import numpy as np

from clearfit.cluster.blocks import Blocks, current_client, has_room_for, needs_holding
from clearfit.cluster.design import BlockDesign
from clearfit.errors import InputError
from clearfit.network.data import Data
from clearfit.solvers.design import Rows

_BLOCK_BYTES = 32_000_000


def shuffled(design: BlockDesign, seed: int) -> Blocks:
    """Blocks of `Data` in random order. Rows with no weight are left out."""
    heights, widths, dtypes = zip(*design.map_rows(_shape), strict=True)
    width, dtype = widths[0], np.result_type(*dtypes)
    size = design.n_rows * width * dtype.itemsize
    if not (current_client() or has_room_for(size)):
        raise InputError(
            f"To shuffle {size / 1e9:.1f} GB of rows, a network needs workers that can spill to "
            "disk. Start some first, with dask.distributed.Client()."
        )
    hands = max(-(-size // _BLOCK_BYTES), min(len(heights), 2))
    dealt = dask.array.concatenate(
        [
            dask.array.from_delayed(
                dask.delayed(_deal)(block, hands, dtype, seed),
                (hands, -(-height // hands), width),
                dtype,
            )
            for block, height in zip(design.blocks.delayed(), heights, strict=True)
        ],
        axis=1,
    )
    mixed = dealt.rechunk((1, -1, -1)).to_delayed().ravel().tolist()
    if needs_holding(mixed):
        mixed = dask.persist(*mixed, optimize_graph=False)
    blocks = Blocks.of([dask.delayed(_pick_up)(hand, design.n_columns, seed) for hand in mixed])
    return blocks.kept()


def _shape(rows: Rows) -> tuple[int, int, np.dtype]:
    return len(rows.y), rows.X.shape[1] + rows.y.size // len(rows.y) + 1, rows.X.dtype


def _deal(rows: Rows, hands: int, dtype: np.dtype, seed: int) -> np.ndarray:
    """Hands × rows × (X, y, weight). Hands are evened out with rows of no weight."""
    count, width, _ = _shape(rows)
    table = np.zeros((hands, -(-count // hands), width), dtype)
    flat = table.reshape(-1, width)
    places = np.random.default_rng([seed, rows.start]).permutation(len(flat))[:count]
    columns = rows.X.shape[1]
    flat[places, :columns] = rows.X if isinstance(rows.X, np.ndarray) else rows.X.toarray()
    flat[places, columns:-1] = rows.y.reshape(count, -1)
    flat[places, -1] = 1.0 if rows.weight is None else rows.weight
    return table


def _pick_up(hand: np.ndarray, columns: int, seed: int) -> Data:
    table = hand[0, np.random.default_rng(seed).permutation(np.flatnonzero(hand[0, :, -1]))]
    X, y, weight = np.split(table, [columns, -1], axis=1)
    return Data(np.ascontiguousarray(X), y.copy(), weight[:, 0].astype(np.float64))
