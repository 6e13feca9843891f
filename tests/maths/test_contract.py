"""One contract for every formula: derivatives, extreme inputs, dtype, and kernel = NumPy."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from sklearn.metrics import mean_tweedie_deviance

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, store
from clearfit.maths.activations import ACTIVATIONS
from clearfit.maths.losses import (
    GammaLoss,
    IdentityLink,
    LogLoss,
    PoissonLoss,
    SoftmaxLoss,
    SquaredError,
    TweedieLoss,
    tweedie_loss,
)
from clearfit.maths.optimisers import Adam, Momentum
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Constant, Cosine, InverseScaling, Textbook

LOSSES = [SquaredError(), LogLoss(), PoissonLoss(), GammaLoss(), TweedieLoss(1.3)]
CURVES = [*ACTIVATIONS.values(), Penalty(0.3, 0.7)]
OPTIMISERS = [Momentum(), Momentum(0.9), Momentum(0.9, 1.0), Adam()]
SCHEDULES = [Constant(0.5), InverseScaling(0.5), Textbook(0.5, 1.0, 1.0), Cosine(0.5, 100.0)]
POINTS = np.linspace(-6.03, 6.01, 32)
TARGETS = np.tile([0.0, 1.0, 0.25, 1.0], 8)


def each(formulas):
    return pytest.mark.parametrize("formula", formulas, ids=lambda f: type(f).__name__)


def derivative(function, x):
    return (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


@kernel
def curve_in_kernel(formula, x, out):
    for start in range(0, len(x), lanes(x)):
        store(out[0], start, formula.value(load(x, start)))
        store(out[1], start, formula.gradient(load(x, start)))


@kernel
def loss_in_kernel(formula, x, y, out):
    for start in range(0, len(x), lanes(x)):
        store(out[0], start, formula.value(load(x, start), load(y, start)))
        store(out[1], start, formula.curvature(load(x, start), load(y, start)))
    for index in range(len(x)):
        out[2, index] = formula.gradient(x[index], y[index])


@kernel
def step_in_kernel(formula, weight, gradient):
    return formula.step(weight, gradient, 0.1, 0.2, formula.corrected_rate(0.01, 3))


@kernel
def rate_in_kernel(formula, t):
    return formula.rate(t)


@each(CURVES)
def test_slope_is_the_derivative(formula):
    np.testing.assert_allclose(
        formula.gradient(POINTS), derivative(formula.value, POINTS), atol=1e-7
    )


@each(LOSSES)
def test_loss_derivatives(formula):
    slope = derivative(lambda z: formula.value(z, TARGETS), POINTS)
    curvature = derivative(lambda z: formula.gradient(z, TARGETS), POINTS)
    np.testing.assert_allclose(formula.gradient(POINTS, TARGETS), slope, atol=1e-6)
    np.testing.assert_allclose(formula.curvature(POINTS, TARGETS), curvature, atol=1e-6)
    assert (curvature <= formula.curvature_bound + 1e-6).all()
    assert (formula.value(POINTS, TARGETS)[TARGETS > 0] >= 0).all()
    np.testing.assert_allclose(formula.link(formula.mean(POINTS)), POINTS)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_tweedie_losses_are_half_the_deviance_under_both_links(power):
    mean, y = np.exp(POINTS / 3), TARGETS * 3 + (power >= 2) - (power <= 0)
    deviance = mean_tweedie_deviance(y, mean, power=power)
    for loss in (tweedie_loss(power), IdentityLink(tweedie_loss(power))):
        score = loss.link(mean)
        assert 2 * loss.value(score, y).mean() == pytest.approx(deviance)
        gradient = derivative(lambda z, loss=loss: loss.value(z, y), score)
        curvature = derivative(lambda z, loss=loss: loss.gradient(z, y), score)
        np.testing.assert_allclose(loss.gradient(score, y), gradient, rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(loss.curvature(score, y), curvature, rtol=1e-6, atol=1e-6)


def test_softmax_loss_derivatives():
    loss, target, first = SoftmaxLoss(), np.array([0.0, 1.0, 0.0]), np.array([1.0, 0.0, 0.0])
    scores = np.array([0.3, -1.0, 2.0])

    def value(shift):
        return loss.value(scipy.special.log_softmax(scores + shift * first), target).sum()

    def slope(shift):
        return loss.gradient(scipy.special.softmax(scores + shift * first), target)[0]

    assert slope(0) == pytest.approx(derivative(value, 0))
    curvature = loss.curvature(scipy.special.softmax(scores), target)[0]
    assert curvature == pytest.approx(derivative(slope, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@each([*CURVES, SquaredError(), LogLoss()])
def test_extreme_inputs_stay_finite_and_keep_their_dtype(formula, dtype):
    x = np.array([-1e15, -800, -1e-30, 0, 1e-30, 800, 1e15], dtype)
    arguments = (x, np.ones_like(x)) if hasattr(formula, "curvature") else (x,)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        results = [formula.value(*arguments), formula.gradient(*arguments)]
    assert all(np.isfinite(result).all() and result.dtype == dtype for result in results)


def test_log_loss_keeps_its_digits_when_nearly_certain():
    assert LogLoss().gradient(50.0, 1.0) == pytest.approx(-np.exp(-50), rel=1e-12, abs=0)
    assert LogLoss().value(50.0, 1.0) == pytest.approx(np.exp(-50), rel=1e-12, abs=0)


@each(CURVES)
def test_curves_agree_in_kernels(formula):
    x = np.concatenate([POINTS, POINTS * 1e4]).astype(np.float32)
    out = np.empty((2, len(x)), np.float32)
    curve_in_kernel(formula, x, out)
    np.testing.assert_allclose(out, [formula.value(x), formula.gradient(x)], rtol=1e-6, atol=1e-6)


@each(LOSSES)
def test_losses_agree_in_kernels(formula):
    out = np.empty((3, len(POINTS)))
    loss_in_kernel(formula, POINTS, TARGETS, out)
    methods = [formula.value, formula.curvature, formula.gradient]
    np.testing.assert_allclose(out, [method(POINTS, TARGETS) for method in methods], rtol=1e-13)


@pytest.mark.parametrize("weight", [-2.0, 0.1, 3.0])
def test_prox_minimises_its_objective(weight):
    penalty = Penalty(0.6, 0.8)
    best = scipy.optimize.minimize_scalar(lambda v: (v - weight) ** 2 / 2 + penalty.value(v) / 2)
    assert penalty.prox(weight, 0.5) == pytest.approx(best.x, abs=1e-6)


@each(OPTIMISERS)
def test_optimisers_descend_keep_their_dtype_and_agree_in_kernels(formula):
    weight = np.array([3.0, -2.0], np.float32)
    first = second = np.zeros_like(weight)
    for count in range(1, 501):
        rate = float(formula.corrected_rate(0.05, count))
        weight, first, second = formula.step(weight, weight - 1, first, second, rate)
    assert weight.dtype == np.float32
    np.testing.assert_allclose(weight, 1, atol=1e-3)
    expected = formula.step(1.0, 2.0, 0.1, 0.2, formula.corrected_rate(0.01, 3))
    np.testing.assert_allclose(step_in_kernel(formula, 1.0, 2.0), expected, rtol=1e-12)


@each(SCHEDULES)
def test_schedules_start_at_their_rate_never_rise_and_agree_in_kernels(formula):
    rates = formula.rate(np.arange(200.0))
    assert rates[0] == 0.5
    assert (np.diff(rates) <= 0).all()
    assert [rate_in_kernel(formula, t) for t in (0, 7, 150)] == pytest.approx(rates[[0, 7, 150]])
