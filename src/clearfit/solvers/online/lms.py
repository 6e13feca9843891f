"""The least-mean-squares algorithm as textbooks give it, with nothing rescaled."""

from typing import NamedTuple

import numpy as np

from clearfit.errors import DivergenceError
from clearfit.kernels.linear.lms import lms_batches
from clearfit.kernels.linear.products import column_sums, row_sums
from clearfit.kernels.linear.single_rows import column_arrays
from clearfit.maths.losses import SquaredError
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Textbook
from clearfit.solvers.design import LocalDesign, Matrix, Rows
from clearfit.solvers.moments import column_moments, moments
from clearfit.solvers.online.epochs import Epochs

_LOSS = SquaredError()
_MOST_GRAM_COLUMNS = 500
_CHUNK_ENTRIES = 1 << 19
_RELATIVE_TOLERANCE = 1e-7


class Stops(NamedTuple):
    """A tolerance of None turns its rule off."""

    gradient_tol: float | str | None
    error_tol: float | None
    max_iter: int


def _error_sums(rows: Rows, model: np.ndarray) -> tuple[float, np.ndarray, float]:
    loss, gradient, pull = 0.0, np.zeros(len(model) - 1), 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for chunk in rows.chunks(_CHUNK_ENTRIES * len(rows.y) // max(rows.X.size, 1)):
            X, y = chunk.X, chunk.y
            scores = row_sums(X, model[None, :-1]) + model[-1]
            gradients = _LOSS.gradient(scores, y)
            loss, pull = loss + _LOSS.value(scores, y).sum(), pull + gradients.sum()
            gradient += column_sums(X, gradients)[0]
    return loss, gradient, pull


def _longest_row(rows: Rows) -> float:
    X = rows.X
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X, dtype=np.float64).max()
    return X.astype(np.float64).power(2).sum(axis=1).max()


class LMS:
    """J = ½·Σ(y − w·x − b)² + the penalty of w. A model is w and then b."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        batch_size: int | None,
        penalty: Penalty,
        fit_intercept: bool,
    ) -> None:
        self.design, self.penalty, self.fit_intercept = LocalDesign(X, y), penalty, fit_intercept
        self.batch_size = min(batch_size or len(y), len(y))
        self.updates = 0
        measured = column_moments(self.design)
        # Each column's sum of squares, the intercept's column of ones included, and y's.
        self._squares = np.append(measured.squares + len(y) * measured.mean**2, len(y))
        self._squares[-1] *= fit_intercept
        self._zero_error = float(np.einsum("i,i", y, y)) / 2

    def safe_rate(self) -> float:
        """One over the most that any batch's error can curve, so that no update overshoots."""
        design, curvature = self.design, self._squares.sum()
        if design.n_columns <= _MOST_GRAM_COLUMNS:
            measured = moments(design)
            mean = np.append(measured.mean, float(self.fit_intercept))
            gram = np.pad(measured.gram, (0, 1)) + design.n_rows * np.outer(mean, mean)
            curvature = np.linalg.eigvalsh(gram)[-1]
        if self.batch_size < design.n_rows:
            longest = max(design.map_rows(_longest_row)) + self.fit_intercept
            # A full step would fit each batch's noise, so these go a fifth of the way.
            curvature = 5 * min(curvature, self.batch_size * longest)
        return 1 / (curvature + self.penalty.l2 * self.batch_size / design.n_rows or 1.0)

    def _measure(self, model: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """J, the gradient of its smooth part, and its shortest subgradient."""
        loss, gradient, pull = self.design.sum_over_rows(_error_sums, model)
        coef, l1 = model[:-1], self.penalty.l1
        gradient = np.append(gradient + self.penalty.l2 * coef, pull * self.fit_intercept)
        shortest = gradient.copy()
        shortest[:-1] += np.where(
            coef == 0, np.clip(-gradient[:-1], -l1, l1), np.copysign(l1, coef)
        )
        return float(loss + self.penalty.value(coef).sum()), gradient, shortest

    def run(
        self, model: np.ndarray, schedule: Textbook, stops: Stops, rng: np.random.Generator | None
    ) -> tuple[dict[str, np.ndarray], str]:
        """The history, whose last `coef` and `intercept` are the answer, and why it ended."""
        X = self.design.rows.X
        whole = self.batch_size == self.design.n_rows
        epochs = None if whole else Epochs(X, rng, multiple=self.batch_size)
        records, reason = [], None
        with np.errstate(over="ignore", invalid="ignore"):
            first, gradient, _ = self._measure(model)
            while not reason:
                rate = schedule.rate(float(self.updates))
                if epochs:
                    model = self._epoch(model, schedule, epochs)
                else:
                    model = model - rate * gradient
                    model[:-1] = Penalty(self.penalty.l1).prox(model[:-1], rate)
                    self.updates += 1
                error, gradient, shortest = self._measure(model)
                steepness = float(np.einsum("p,p", shortest, shortest)) ** 0.5
                records.append((error, steepness, rate, model[:-1], model[-1]))
                reason = self._reason(stops, error, shortest, steepness, len(records))
                if not error < (1e4 * max(first, self._zero_error, 1e-300) if reason else np.inf):
                    raise DivergenceError(
                        f"Training diverged by update {self.updates} (epoch {len(records)}): the "
                        f"error grew to {error:.1e}. Use c1='auto' or a smaller c1; a rate of "
                        f"{self.safe_rate():.3g} is safe here."
                    )
        names = ("loss", "gradient_norm", "learning_rate", "coef", "intercept")
        return dict(zip(names, map(np.array, zip(*records, strict=True)), strict=True)), reason

    def _reason(
        self, stops: Stops, error: float, gradient: np.ndarray, steepness: float, epoch: int
    ) -> str | None:
        if stops.error_tol is not None and error < stops.error_tol:
            return "error"
        if isinstance(stops.gradient_tol, str):
            # Each column against its own size, so that no choice of units ends the run early.
            limits = _RELATIVE_TOLERANCE * np.sqrt(self._squares * (2 * self._zero_error))
            if (np.abs(gradient) <= limits).all():
                return "gradient"
        elif stops.gradient_tol is not None and steepness < stops.gradient_tol:
            return "gradient"
        return "max_iter" if epoch == stops.max_iter else None

    def _epoch(self, model: np.ndarray, schedule: Textbook, epochs: Epochs) -> np.ndarray:
        y, width, size = self.design.rows.y, len(model) - 1, self.batch_size
        vectors, intercept = column_arrays(2, width), model[-1:].copy()
        vectors[0, :width] = model[:-1]
        per_row = Penalty(self.penalty.l1 / len(y), self.penalty.l2 / len(y))
        state = (np.empty(size), per_row, vectors, intercept[: int(self.fit_intercept)])
        for table, places, rows in epochs:
            count = -(-len(rows) // size)
            rates = schedule.rate(np.arange(float(self.updates), self.updates + count))
            lms_batches(table, places, y[rows], rates, *state)
            self.updates += count
        return np.append(vectors[0, :width], intercept)
