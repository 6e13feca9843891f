"""A row's usual error: ridge regression of log |residual| on its features and its prediction."""

from dataclasses import dataclass, replace

import numpy as np

from clearfit.tables import Blocks

# The variance of log |e| for a normal e is π²/8.
_NOISE = np.pi**2 / 8
# Before any row is seen, log σ is expected to differ among rows by this much through their
# features, and by this much for each unit of a term in the prediction's size.
_FEATURE_PRIOR, _SIZE_PRIOR = 0.4, 0.5
_BENDS = (0.2, 0.5, 0.8)
# Sizes count up to this far outside those that were seen: a factor of e².
_REACH = 2.0
_FEWEST_ROWS = 40


@dataclass(eq=False)
class Spread:
    """log σ = intercept + clip(X·coef, ±limit) + Σₖ slopes[k]·max(s − knots[k], 0).

    s is the prediction's size asinh(prediction / unit), which is at most `largest`.
    """

    coef: np.ndarray
    intercept: float
    limit: float
    unit: float
    knots: np.ndarray
    slopes: np.ndarray
    largest: float

    @classmethod
    def learn(
        cls, blocks: Blocks, predictions: np.ndarray, residuals: np.ndarray
    ) -> tuple["Spread | None", np.ndarray]:
        """The mean of fits to two halves of the rows, and each row's σ by the other half's fit."""
        from clearfit.solvers.design import LocalDesign
        from clearfit.solvers.squares.ridge import RidgeSolver, ridge_problem

        sizes = np.abs(residuals)
        if np.count_nonzero(sizes) < _FEWEST_ROWS:
            return None, np.ones(len(sizes))
        # A residual that is near 0 by chance says nothing of the spread.
        logs = np.log(np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.03)))
        unit = float(np.abs(predictions).mean()) / 100 or 1.0
        size = np.arcsinh(predictions / unit)
        knots = np.append(size.min() - _REACH, np.quantile(size, _BENDS))
        blank = cls(np.empty(0), 0.0, 0.0, unit, knots, np.empty(0), float(size.max() + _REACH))
        # A wild cell must not set the scale of the penalty.
        dense = blocks.dense.clip(-10.0, 10.0)
        tame = replace(blocks, dense=dense)
        alpha = _NOISE * max(1.0, float((tame.spreads() ** 2).sum())) / _FEATURE_PRIOR**2
        gain = _SIZE_PRIOR * (alpha / _NOISE) ** 0.5
        X = replace(blocks, dense=np.hstack([gain * blank._hinges(predictions), dense])).matrix()

        halves = np.array_split(np.random.default_rng(0).permutation(len(logs)), 2)
        fits, sigmas = [], np.empty(len(logs))
        for fitted, other in (halves, halves[::-1]):
            problem = ridge_problem(LocalDesign(X[fitted], logs[fitted]), fit_intercept=True)
            weights = RidgeSolver(problem, np.ones(X.shape[1]), tol=1e-4).solve(alpha).coef
            slopes, coef = np.split(weights[0], [len(knots)])
            limit = float(np.abs(tame.take(fitted).dot(coef)).max())
            fits.append((coef, float(problem.intercept(weights)[0]), limit, gain * slopes))
            sigmas[other] = blank._with(*fits[-1]).of(blocks.take(other), predictions[other])
        return blank._with(*((a + b) / 2 for a, b in zip(*fits, strict=True))), sigmas

    def of(self, blocks: Blocks, predictions: np.ndarray) -> np.ndarray:
        """Each row's σ."""
        by_features = blocks.dot(self.coef).clip(-self.limit, self.limit)
        return np.exp(self.intercept + by_features + self._hinges(predictions) @ self.slopes)

    def _hinges(self, predictions: np.ndarray) -> np.ndarray:
        size = np.minimum(np.arcsinh(predictions / self.unit), self.largest)
        return np.maximum(size[:, None] - self.knots, 0.0)

    def _with(
        self, coef: np.ndarray, intercept: float, limit: float, slopes: np.ndarray
    ) -> "Spread":
        return replace(self, coef=coef, intercept=intercept, limit=limit, slopes=slopes)
