"""Whether stochastic descent has stalled short of the optimum, shown by a model that does better.

Steps are scaled column by column, so they barely move along the difference of two nearly equal
columns. The loss then stops falling, just as it does at the optimum. One proximal Newton step, with
the loss's curvature replaced by its bound, sees every direction. It is an elastic net on the
working targets score − gradient/curvature, and for squared errors it lands on the optimum.
"""

import numpy as np

from clearfit.kernels.linear.stochastic import loss_gradients, total_loss
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import LocalDesign, Matrix
from clearfit.solvers.online.steps import reach_of
from clearfit.solvers.online.training import Output, SGDTraining
from clearfit.solvers.squares.lasso import LassoSettings, LassoSolver, lasso_problem

# A gain counts if it is this share of the objective, and this share of a constant model's.
_OF_OBJECTIVE, _OF_CONSTANT = 0.05, 0.02
# The step needs few digits.
_TOL, _MAX_ITER, _MOST_GRAM_COLUMNS = 0.02, 100, 64
# The bound overstates a smooth loss's curvature, and a kink has none.
_LENGTHS = 3.0 ** np.arange(-2, 4)


@with_one_blas_thread
def has_stalled(training: SGDTraining, X: Matrix, models: np.ndarray) -> bool:
    """`models` are those handed to the user, which may be averages: the intercept comes last."""
    return any(
        _is_beaten(training, X, *pair) for pair in zip(training.outputs, models, strict=True)
    )


def _is_beaten(training: SGDTraining, X: Matrix, output: Output, model: np.ndarray) -> bool:
    options, iterate, (l1, l2) = training.options, output.iterate, training.options.penalty
    targets, weights = map(np.ascontiguousarray, iterate.task.at(slice(None)))
    weight = weights if len(weights) else None
    if not output.weight:
        return False
    scores, gradients = training.scores(X, model), np.empty(len(targets))
    loss_gradients(iterate.rule, scores, targets, gradients)
    level = np.average(targets, weights=weight) * options.fit_intercept
    reach = reach_of(options, np.average((targets - level) ** 2, weights=weight) ** 0.5)
    design = LocalDesign(X, scores - reach * gradients, weight)
    problem = lasso_problem(design, options.fit_intercept, _MOST_GRAM_COLUMNS)
    factor = np.ones(X.shape[1]) if options.factor is None else options.factor
    settings = LassoSettings(
        l1 / (l1 + l2 or 1), factor, options.standardize, False, _TOL, _MAX_ITER
    )
    alpha = (l1 + l2) * reach * len(targets) / output.weight
    coef, _, optimality = LassoSolver(problem, settings).solve(alpha, final=False)
    if optimality[-1] > _TOL:
        return True
    step = np.append(coef, problem.intercept(coef)) - model
    change = training.scores(X, step)

    def objective(scores: np.ndarray, model: np.ndarray) -> float:
        loss = total_loss(iterate.rule, scores, targets, weights) / len(targets)
        return loss + training.plan.penalty.value(model[:-1]).sum()

    own = objective(scores, model)
    best = min(objective(scores + length * change, model + length * step) for length in _LENGTHS)
    constant = objective(np.full(len(targets), level), 0 * model)
    return own - best > max(_OF_OBJECTIVE * own, _OF_CONSTANT * constant)
