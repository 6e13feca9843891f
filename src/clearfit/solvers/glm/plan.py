"""The choice of method, as a pure function of a problem's shape.

Costs are in nanoseconds on one core with 256-bit vectors. They are counted from the operations of
the kernels and never timed, so that a fit gives the same answer every time. Only their ratios
matter, and those only to within a factor of two.
"""

from typing import Literal, NamedTuple

SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga")
Method = Literal[
    "newton", "sampled", "lbfgs", "cg", "proximal", "coordinates", "working set", "sag", "saga"
]

# A Hessian of this many coordinates takes 72 MB, and a few copies of it are alive at a time.
MOST_COORDINATES = 3000
# The Python around one call of a kernel.
_CALL = 25_000
# The sampled Hessian is then within about 2/√60, a quarter, of the true one in every direction.
_ROWS_PER_COORDINATE = 60
# About what L-BFGS takes on an ordinary problem: a Hessian that costs less than this many passes
# pays for itself.
_PASSES_SAVED = 25
# A fit to a sample costs about ten passes over it, and saves about three over all rows.
_LEAST_STRIDE, _COARSEST_STRIDE = 4, 12
# From the fit before it on a path, with its proof.
_NEWTON_STEPS = 4
_MOST_FETCHED_ENTRIES = 2_000_000
# A working set starts with about this many columns anyway.
FEW_COLUMNS = 128


class Shape(NamedTuple):
    """`overhead` is what a pass costs before any arithmetic, where the rows are elsewhere."""

    rows: int
    columns: int
    entries: int
    outputs: int = 1
    is_sparse: bool = False
    overhead: float = 0.0
    is_sampled: bool = False

    def _row_cost(self) -> float:
        per_row = self.entries / self.rows
        if self.is_sparse:
            return 10 + 3 * self.outputs + per_row * (1 + self.outputs / 8)
        return 2 + 2 * self.outputs + per_row * (0.15 + 0.03 * self.outputs)

    def _hessian_row_cost(self, width: int) -> float:
        pairs = self.outputs * (self.outputs + 1) // 2
        if self.is_sparse:
            # The columns that are chosen tend to be the fuller ones.
            used = 1 + self.entries / self.rows * min(1.0, 3 * width / self.columns)
            return self._row_cost() + 0.3 * used**2 * (1 + pairs / 12)
        return self._row_cost() + (width + 1) * (0.3 + 0.008 * pairs * (width + 33))

    def pass_cost(self) -> float:
        vectors = 10 * self.outputs * self.columns
        return _CALL + self.rows * self._row_cost() + vectors + self.overhead

    def step_cost(self) -> float:
        """A pass, and the vector work between it and the next."""
        return self.pass_cost() + 3 * _CALL

    def hessian_cost(self, width: int, every: int = 1) -> float:
        """Measuring the Hessian of `width` columns on one row in `every`, and factorising it."""
        coordinates = self.outputs * (width + 1)
        if coordinates > MOST_COORDINATES:
            return float("inf")
        measuring = self.rows / every * self._hessian_row_cost(width)
        return _CALL + measuring + coordinates**2 * (5 + coordinates / 120)

    def model_cost(self, width: int) -> float:
        """Minimising a quadratic model with an L1 term, by coordinate descent on its Hessian."""
        return 10 * _CALL + 10 * (self.outputs * (width + 1)) ** 2

    def sweeps_per_hessian(self, width: int) -> float:
        """How many sweeps over `width` columns cost as much as solving on them by Newton steps."""
        per_entry = 2.0 if self.is_sparse else 0.25
        sweep = per_entry * width * self.entries / self.columns + 20 * width + 2 * self.rows
        newton = self.hessian_cost(width) + self.model_cost(width) + self.step_cost()
        return _NEWTON_STEPS * newton / sweep

    def is_cheap(self, width: int, every: int = 1) -> bool:
        """Whether such a Hessian costs about what a step spends anyway."""
        spare = min(2 * self.pass_cost(), 1e6 * every) + 6 * _CALL + 3 * self.overhead
        return self.hessian_cost(width, every) < spare

    def longest_stride(self, width: int) -> int:
        return max(1, self.rows // max(_ROWS_PER_COORDINATE * (width + 1), 2000))

    def stride(self, width: int) -> int:
        """One row in how many a Hessian should be sampled from: enough, or a pass's worth."""
        affordable = min(0.7 * self.pass_cost() / self._hessian_row_cost(width), 50_000)
        every = max(1, min(self.longest_stride(width), int(self.rows / affordable)))
        # A third of the rows costs about three more steps, and a dear Hessian more than that.
        is_dear = self.hessian_cost(width, every) > 8 * self.pass_cost()
        if is_dear and self.outputs == 1 and not self.is_sparse:
            return max(every, 3 * self.rows // (_ROWS_PER_COORDINATE * (width + 1)))
        return every


class Plan(NamedTuple):
    """`methods` run in turn, each while it pays. A fit to one row in `start_every` comes first.

    A prelude is a first method that the user named. It prepares the way, and proves nothing.
    """

    methods: tuple[Method, ...]
    start_every: int = 1
    has_prelude: bool = False


def choose_plan(
    shape: Shape, has_l1: bool, solver: str = "auto", is_screened: bool = False
) -> Plan:
    """`is_screened` says that the columns are a working set already."""
    width, one_pass = shape.columns, shape.pass_cost()
    sampled = shape.hessian_cost(width, shape.stride(width))
    is_held = sampled < float("inf")
    pays = sampled < _PASSES_SAVED * one_pass + 1e6 * has_l1
    is_at_hand = not (shape.is_sparse or shape.overhead or shape.is_sampled)
    methods: tuple[Method, ...]
    if shape.is_cheap(width) or (solver == "newton-cholesky" and is_held and not has_l1):
        methods = ("newton",)
    elif has_l1 and not is_screened and width > FEW_COLUMNS and sampled > 4 * (one_pass + _CALL):
        methods = ("working set",)
    elif solver == "newton-cg" and not has_l1:
        methods = ("cg",)
    elif has_l1 and width > FEW_COLUMNS and shape.outputs == 1 and is_at_hand:
        methods = ("coordinates", "sampled") if is_held else ("coordinates",)
    elif pays:
        methods = ("sampled",)
    elif has_l1:
        methods = ("lbfgs", "sampled") if is_held else ("lbfgs",)
    else:
        methods = ("lbfgs", "cg")

    own = len(methods)
    if solver in ("sag", "saga") and not shape.overhead:
        # SAG's biased steps have no proof under an L1 term.
        methods = ("sag" if solver == "sag" and not has_l1 else "saga", *methods)
    elif solver in ("lbfgs", "liblinear") and not has_l1 and methods[0] != "lbfgs":
        methods = ("lbfgs" if solver == "lbfgs" else "proximal", *methods)

    every = min(shape.longest_stride(width), _COARSEST_STRIDE)
    if shape.overhead and every >= _LEAST_STRIDE:
        every = max(_COARSEST_STRIDE, -(-shape.entries // _MOST_FETCHED_ENTRIES))
    is_worth_it = _LEAST_STRIDE <= every <= shape.longest_stride(width) and (pays or shape.overhead)
    return Plan(methods, every if is_worth_it else 1, len(methods) > own)
