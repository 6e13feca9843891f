"""What the network kernels are handed.

Rows travel in *panels* of up to 64. Inside a panel, values lie unit by unit with one table row in
each vector lane, so no layer is padded to the vector length and no weight matrix is ever
transposed. A layer's weights are (inputs + 1) × `stride`: the last row is the bias, and meets a
unit that is always 1. Routines take `Task`, `Source` and `UpdateRule` by `reference`.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined
from clearfit.kernels.team import portion
from clearfit.maths.activations import ACTIVATION_NAMES
from clearfit.maths.optimisers import Adam, Momentum

SOFTMAX = ACTIVATION_NAMES.index("softmax")

LOSS_NAMES = ("squared_error", "log_loss", "poisson", "gamma", "tweedie")
SQUARED_ERROR = LOSS_NAMES.index("squared_error")

# How far a round goes.
LOSS_ONLY, GRADIENT_ONLY, MOMENTUM, ADAM = range(4)
# What a layer's weighted sums hold before its product: nothing, the looked-up part, or all.
NOTHING, LOOKED_UP, EVERYTHING = range(3)

LAYER = np.dtype(
    [
        ("inputs", np.intp),
        ("outputs", np.intp),
        ("stride", np.intp),  # outputs, rounded up to whole vectors unless there are few
        ("activation", np.intp),  # a position in ACTIVATION_NAMES
        ("given", np.intp),  # NOTHING, LOOKED_UP or EVERYTHING
        ("weights", np.intp),  # an offset into the parameters
        ("slab", np.intp),  # rows of weights whose gradient is formed at a time
        ("granule_bits", np.intp),  # threads split the rows of weights at multiples of 2^this
        # Offsets into a panel's memory:
        ("below", np.intp),  # this layer's inputs
        ("sums", np.intp),  # weighted sums; the same place as `above` unless they are kept
        ("above", np.intp),  # this layer's outputs
        ("turned", np.intp),  # deltas, table row by table row
        ("partial", np.intp),  # the panel's own gradient, or −1 where it is formed later
        # Offsets into a share's scratch:
        ("deltas", np.intp),  # the activation's gradient on the way forward, deltas on the way back
        ("zero_sums", np.intp),  # for sparse input, the weighted sums of a row of zeros
    ]
)

# A round is as much of one batch as is in flight at once.
ROUND = np.dtype(
    [
        ("start", np.intp),  # position in the order of rows
        ("count", np.intp),
        ("opens", np.intp),  # whether it is its batch's first
        ("closes", np.intp),  # whether it is its batch's last
        ("scale", np.float64),  # 1 / the batch's weight
        ("l2", np.float64),
        ("rate", np.float64),
        ("corrected_rate", np.float64),  # with the optimiser's correction for its early steps
        ("update", np.intp),  # its batch's number among all of a trainer's, from 1
    ]
)

# A looked-up feature's latest update, and the last of its entries in this round, or 0.
MARK = np.dtype([("update", np.intp), ("link", np.intp)])

LINK = np.dtype(
    [
        ("deltas", np.intp),  # offset in the workspace of the entry's row of deltas
        ("value", np.float64),
        ("earlier", np.intp),  # the feature's previous link, or 0
        ("feature", np.intp),  # apart from the links: the round's features, each once
    ]
)


class Layout(NamedTuple):
    """Sizes within the workspace: `panels` panels, then one scratch for each share."""

    width: int  # rows in a panel, at most
    panels: int
    panel_size: int
    shares: int
    scratch_size: int
    targets: int  # offset in a scratch of the rows' weights, followed by their targets
    queue: int  # offset in a scratch of its lookahead queue
    loss: int  # a position in LOSS_NAMES
    table: int  # offset in the parameters of the looked-up rows, which come last
    is_large: int  # whether weights and moments outgrow a core's own cache
    fetch_rows: int = 0  # whether X does
    slices: int = 1  # how many shares work on each panel, each on a slice of every layer's units


class Source(NamedTuple):
    """A matrix, dense or CSR, which the network sees as (x − centre)·scale."""

    values: Any
    row_stride: int  # 0 for a sparse matrix
    columns: Any
    starts: Any
    centre: Any
    scale: Any


class Lookups(NamedTuple):
    """Looked-up features: a slot (or −1) in each group of levels, and then a CSR matrix."""

    slots: Any
    firsts: Any  # the first feature of each group, and then that of the matrix
    values: Any
    columns: Any
    starts: Any  # empty where there is no matrix


class Targets(NamedTuple):
    """What rows should give. One column of targets for several outputs holds class positions."""

    values: Any
    weights: Any  # empty where all are 1
    offsets: Any  # rows × outputs, added to the scores; or empty
    power: float  # of the Tweedie loss


class UpdateRule(NamedTuple):
    """How the weights are updated."""

    kind: int
    momentum: Momentum
    adam: Adam
    l1: float
    weight_decay: float
    averaging: float
    dropout: float
    label_smoothing: float
    lookup_rate: float
    lookup_decay: float
    lookup_l2: float
    dropout_key: int
    rows_seen: int


class Task(NamedTuple):
    """All that training needs besides the source and the rule."""

    rounds: Any
    order: Any  # row numbers
    targets: Targets
    lookups: Lookups
    layout: Layout
    layers: Any
    parameters: Any
    state: Any  # rows of first moments, second moments and moving averages
    gradient: Any  # empty, or as large as the parameters where it must outlive a round
    work: Any
    marks: Any  # a MARK for each looked-up feature
    links: Any  # for each share, a LINK more than a round has entries
    packing: Any  # for each share, room for bfloat16 operands; None for plain products


class Worker(NamedTuple):
    """A share at work on a panel: pointers to their memory, and its slice of the units."""

    weights: Any
    panel: Any
    width: int
    shared: Any  # the scratch that holds the panel's deltas
    scratch: Any  # the share's own, which is the same unless the panel is sliced
    queue: Any
    packing: Any
    slice: int
    slices: int


FROZEN = UpdateRule(GRADIENT_ONLY, Momentum(), Adam(), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0)


@inlined
def panel_rows(count: int, panel: int, panels: int, lane_count: int) -> tuple[int, int, int]:
    """A panel's first row within its round, its number of rows, and that in whole vectors."""
    first, end = portion((count + lane_count - 1) // lane_count, panel, panels)
    first, end = first * lane_count, end * lane_count
    return first, min(end, count) - first, end - first


@inlined
def slice_of(units: int, worker: Any) -> tuple[int, int]:
    """A worker's first unit and the one after its last, cut at whole cache lines of weights."""
    first, end = portion((units + 15) >> 4, worker.slice, worker.slices)
    return first << 4, min(end << 4, units)
