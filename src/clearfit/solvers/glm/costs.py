"""Rough costs, in nanoseconds, by which a solver chooses among its methods.

They are counted, never timed, so that a fit gives the same answer every time.
"""

from clearfit.solvers.glm.problem import Problem

# A Hessian with more coordinates than this would take too much memory.
MOST_COORDINATES = 3000
_CALL = 25_000
# The sampled Hessian is then within about a quarter of the true one in every direction.
_ROWS_PER_COORDINATE = 60


class Costs:
    """The costs of a pass over the rows, and of a Hessian of `n_columns` of the columns."""

    def __init__(self, problem: Problem, n_columns: int) -> None:
        design, outputs = problem.design, problem.outputs
        self._n_rows, self._size = design.n_rows, n_columns + 1
        self.coordinates = outputs * self._size
        pairs = outputs * (outputs + 1) // 2
        per_row = design.n_entries / design.n_rows
        if design.is_sparse:
            self._row = 10 + 3 * outputs + per_row * (1 + outputs / 8)
            used = 1 + per_row * min(1.0, 3 * n_columns / design.n_columns)
            self._hessian_row = 0.3 * used**2 * (1 + pairs / 12)
        else:
            self._row = 2 + 2 * outputs + per_row * (0.15 + 0.03 * outputs)
            self._hessian_row = self._size * (0.3 + 0.008 * pairs * (self._size + 32))
        self.one_pass = _CALL + design.n_rows * self._row + 10 * outputs * design.n_columns
        self.one_pass += design.pass_overhead
        self.longest_stride = max(1, self._n_rows // max(_ROWS_PER_COORDINATE * self._size, 2000))
        spare = min(2 * self.one_pass, 1e6) + 150_000 + 3 * design.pass_overhead
        self.is_hessian_cheap = self.hessian() < spare

    def hessian(self, every: int = 1) -> float:
        """Measuring it on one row in `every`, and factorising it."""
        if self.coordinates > MOST_COORDINATES:
            return float("inf")
        measuring = self._n_rows / every * (self._row + self._hessian_row)
        return _CALL + measuring + self.coordinates**2 * (5 + self.coordinates / 120)

    def stride(self) -> int:
        """One row in how many a Hessian should be sampled from: enough, or a pass's worth."""
        affordable = min(0.7 * self.one_pass / (self._row + self._hessian_row), 50_000)
        return max(1, min(self.longest_stride, int(self._n_rows / affordable)))
