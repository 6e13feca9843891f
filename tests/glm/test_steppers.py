"""Each method by itself, with no other to finish its work; and the plan that picks among them."""

import numpy as np
import pytest
from scipy import optimize

from clearfit.kernels.glm.sums import Family, loss_sums
from clearfit.maths.losses import GammaLoss, LogLoss, PoissonLoss, TweedieLoss
from clearfit.maths.margin_losses import Huber
from clearfit.solvers.design import LocalDesign, Rows
from clearfit.solvers.glm.certificate import Witness, prove
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.descent import Fit, descend
from clearfit.solvers.glm.exact import ExactNewton
from clearfit.solvers.glm.hessian import Hessian
from clearfit.solvers.glm.minimise import stepper_for
from clearfit.solvers.glm.plan import Shape, choose_plan
from clearfit.solvers.glm.problem import Problem

LOSSES = [LogLoss(), PoissonLoss(), GammaLoss(), TweedieLoss(1.4)]
SMOOTH = ["newton", "sampled", "lbfgs", "cg", "proximal", "exact"]
WITH_L1 = ["newton", "sampled", "lbfgs", "coordinates", "working set", "exact"]


def problem_and_optimum(loss, l1):
    """The optimum is SciPy's, with each coefficient split into its positive and negative part."""
    rng = np.random.default_rng(0)
    X = 1 + rng.normal(size=(500, 8))
    weight, offset = rng.uniform(0.5, 2, 500), rng.normal(size=500) / 4
    mean = loss.mean(X[:, :3] @ [0.5, -0.4, 0.2])
    y = 1 * (rng.random(500) < mean) if isinstance(loss, LogLoss) else rng.gamma(2, mean / 2)

    def objective(parts):
        coef = parts[:8] - parts[8:16]
        score = X @ coef + parts[16] + offset
        pulls = weight * loss.gradient(score, y)
        gradient = pulls @ X + 2 * coef
        value = weight @ loss.value(score, y) + coef @ coef + l1 * parts[:16].sum()
        return value, np.r_[l1 + gradient, l1 - gradient, pulls.sum()]

    bounds, options = [(0, None)] * 16 + [(None, None)], {"ftol": 1e-15, "gtol": 1e-9}
    best = optimize.minimize(objective, np.zeros(17), jac=True, bounds=bounds, options=options)
    data = measure(LocalDesign(X, y, weight, offset), 2 if isinstance(loss, LogLoss) else loss)
    return Problem(data, l1, 2.0), best.fun


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize(
    ("method", "l1"), [*((name, 0) for name in SMOOTH), *((name, 15) for name in WITH_L1)]
)
def test_each_method_proves_the_optimum(loss, method, l1):
    problem, best = problem_and_optimum(loss, l1)
    fit = Fit.at(problem.evaluate(problem.null()))
    stepper = ExactNewton(problem) if method == "exact" else stepper_for(method, problem, fit.theta)
    descend(fit, stepper, 1e-5, 30, wanted_gap=1e-8)
    assert fit.converged
    assert fit.point.value == pytest.approx(best, rel=1e-8)
    assert (np.diff(fit.values) <= 1e-9 * best).all()


@pytest.mark.parametrize(("method", "l1"), [("sag", 0), ("saga", 0), ("saga", 15)])
def test_averaged_gradients_come_near(method, l1):
    rng = np.random.default_rng(0)
    X = 1 + rng.normal(size=(2000, 8))
    y = 1 * (X[:, 0] - X[:, 1] + rng.logistic(size=2000) > 0)
    problem = Problem(measure(LocalDesign(X, y), 2), l1, 2.0)
    fit, exact = (Fit.at(problem.evaluate(problem.null())) for _ in range(2))
    descend(exact, ExactNewton(problem), 1e-8, 30)
    descend(fit, stepper_for(method, problem, fit.theta), 1e-4, 50)
    assert fit.point.value == pytest.approx(exact.point.value, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("l1", [0, 15])
@pytest.mark.parametrize(("width", "every"), [(8, 1), (8, 3), (0, 1), (3, 2)])
def test_the_gap_bounds_the_excess_whatever_the_witness(loss, l1, width, every):
    problem, best = problem_and_optimum(loss, l1)
    fit, rng = Fit.at(problem.evaluate(problem.null())), np.random.default_rng(1)
    descend(fit, ExactNewton(problem), 1e-8, 30)
    for distance in (1e-1, 1e-2, 1e-3, 1e-5):
        point = problem.evaluate(fit.theta * (1 + distance * rng.normal(size=fit.theta.shape)))
        hessian = Hessian(problem, point, np.arange(width), every)
        gap = prove(problem, point, Witness(hessian), 0.0).gap
        assert gap >= 1 - best / point.value - 1e-12
    assert gap < 1e-6


@pytest.mark.parametrize(
    ("shape", "has_l1", "methods", "starts_on_a_sample"),
    [
        (Shape(500, 10, 5000), False, ("newton",), False),
        (Shape(200_000, 100, 2 * 10**7), False, ("sampled",), True),
        (Shape(200_000, 100, 2 * 10**7, overhead=5e7), False, ("newton",), True),
        (Shape(5000, 2000, 10**7), False, ("lbfgs", "cg"), False),
        (Shape(20_000, 50_000, 10**6, is_sparse=True), False, ("lbfgs", "cg"), False),
        (Shape(500, 20_000, 10**7), True, ("working set",), False),
    ],
)
def test_plans(shape, has_l1, methods, starts_on_a_sample):
    plan = choose_plan(shape, has_l1)
    assert (plan.methods, plan.start_every > 1) == (methods, starts_on_a_sample)
    if not shape.overhead:
        named = choose_plan(shape, has_l1, "saga")
        assert (named.methods, named.has_prelude) == (("saga", *methods), True)


def test_a_loss_that_no_kernel_has_is_refused():
    with pytest.raises(KeyError, match="Huber"):
        loss_sums(Rows(np.ones((3, 1)), np.ones(3)), Family(Huber(1.0)), np.zeros((1, 2)))


def test_rough_products_reach_the_same_optimum(monkeypatch):
    monkeypatch.setattr("clearfit.solvers.glm.problem._CACHED_ENTRIES", 0)
    rng = np.random.default_rng(0)
    X, weight = 3 + rng.normal(size=(200, 60)), rng.integers(0, 3, 200).astype(float)
    problem = Problem(measure(LocalDesign(X, 1 * (X[:, 0] > X[:, 1]), weight), 2), 0.0, 0.01)
    rough, exact = (Fit.at(problem.evaluate(problem.null())) for _ in range(2))
    descend(exact, stepper_for("newton", problem, exact.theta), 1e-8, 50)
    descend(rough, stepper_for("cg", problem, rough.theta), 1e-5, 50, wanted_gap=1e-8)
    assert problem.can_be_rough
    assert rough.converged
    assert rough.point.value == pytest.approx(exact.point.value, rel=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_constant_beyond_float32_gives_no_warning(monkeypatch):
    monkeypatch.setattr("clearfit.solvers.glm.problem._CACHED_ENTRIES", 0)
    X = np.random.default_rng(0).normal(size=(200, 60))
    X[:, 7] = 1e45
    problem = Problem(measure(LocalDesign(X, 1 * (X[:, 0] > X[:, 1])), 2), 0.0, 0.01)
    fit = Fit.at(problem.evaluate(problem.null()))
    descend(fit, stepper_for("cg", problem, fit.theta), 1e-5, 50, wanted_gap=1e-8)
    assert problem.can_be_rough
    assert fit.converged
