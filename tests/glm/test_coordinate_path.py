"""Paths by coordinate descent, against the optimality conditions in plain NumPy."""

import numpy as np
import pytest
from scipy import sparse

from clearfit import InputError, SeparationWarning, glm_path
from clearfit.maths.losses import LogLoss, PoissonLoss
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.batch_proof import BatchProof
from clearfit.solvers.glm.coordinate_path import CoordinatePath
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.glm.selection import strongest_l1
from clearfit.solvers.glm.solve import Settings

pytestmark = pytest.mark.filterwarnings("error")
FORMS = [np.asarray, np.asfortranarray, sparse.csr_array]


def table(seed, is_count=False):
    """Correlated columns in many units, one of them far from zero and one constant."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(150, 260)) * (rng.random((150, 260)) < 0.4)
    Z[:, 1:] += 0.5 * Z[:, :-1]
    score = Z[:, :12] @ rng.normal(size=12) / 2
    X = Z * 10.0 ** rng.integers(-3, 4, 260)
    X[:, 3], X[:, 20] = Z[:, 3] + 1e4, 5.0
    y = rng.poisson(np.exp(score / 2)) * 1.0 if is_count else 1 * (score > rng.logistic(size=150))
    return X, y, rng


@pytest.mark.parametrize("seed", range(12))
def test_every_fit_is_proven_and_optimal(monkeypatch, seed):
    # So few spare columns that batches miss some.
    monkeypatch.setattr("clearfit.solvers.glm.coordinate_path._LEAST_SPARE", 3)
    loss, ratio = [LogLoss(), PoissonLoss()][seed % 2], [1.0, 0.3][seed % 5 == 0]
    (X, y, rng), fit_intercept = table(seed, seed % 2), seed % 4 < 3
    X[:, 3] -= 1e4 * (not fit_intercept)
    weight, offset = rng.integers(0, 4, 150) * 1.0, rng.normal(size=150) / 4
    design = LocalDesign(FORMS[seed % 3](X), y, weight, offset)
    data = measure(design, loss if seed % 2 else 2, fit_intercept)
    settings = Settings(rng.uniform(0.5, 2, 260) * (np.arange(260) >= seed % 3), standardize=True)
    strengths = strongest_l1(data, settings) / ratio * np.geomspace(1, 0.03, [4, 20][seed > 3])
    path = list(CoordinatePath(data, settings, ratio, Problem(data).null()).follow(strengths))
    assert len(path) == len(strengths)
    assert not path[0].model[0, :-1][settings.factor > 0].any()
    scale = np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal())
    live = scale > 1e-9
    for strength, result in zip(strengths, path, strict=True):
        coef, each = result.model[0, :-1], strength * settings.factor * np.where(live, scale, 1)
        errors = weight * loss.gradient(X @ coef + result.model[0, -1] + offset, y)
        pull = errors @ (X - fit_intercept * np.average(X, axis=0, weights=weight))
        pull += each * (1 - ratio) * np.where(live, scale, 1) * coef
        l1 = each * ratio
        left = np.where(coef == 0, np.maximum(abs(pull) - l1, 0), pull + l1 * np.sign(coef))
        assert (abs(left) < 1e-3 * strength * np.where(live, scale, 1)).all()
        assert abs(errors.sum()) * fit_intercept < 1e-3 * strength


@pytest.mark.parametrize("n_free", [0, 2])
def test_the_gap_bounds_the_excess(n_free):
    X, y, rng = table(0)
    data, factor = measure(LocalDesign(X, y), 2), 1.0 * (np.arange(260) >= n_free)
    settings = Settings(factor, standardize=True, tol=1e-9)
    problem, best = settings.problem(data, 5.0, 1.0), fit_glm(data, settings, 5.0, 1.0).model
    distances = np.array([[1e-1], [1e-2], [1e-4], [1e-7]])
    thetas = data.scaling.shifted(best.copy(), 1) * (1 + distances * rng.normal(size=(4, 261)))
    thetas = data.scaling.shifted(thetas, -1)
    measured = BatchProof(data, np.arange(n_free)).measure(thetas)
    live = np.flatnonzero(problem.live[:-1])
    penalty = Penalty(*(np.tile(strength[live], (4, 1)) for strength in problem.penalty))
    for theta, gap in zip(thetas, measured.gaps(live, penalty), strict=True):
        assert gap >= 1 - problem.evaluate(best).value / problem.evaluate(theta[None]).value - 1e-12
    assert gap < 1e-5


@pytest.mark.parametrize("trouble", ["code", "near copy", "tiny penalty"])
def test_other_methods_take_over_where_float32_fails(trouble):
    X, y, rng = table(1)
    if trouble == "code":
        X[0, :5] = 99999999
    if trouble == "near copy":
        X[:, 0] = 1.7e9 + 3e7 * rng.random(150)
        X[:, 1] = X[:, 0] + 2 * y + rng.normal(size=150)
    alphas = [1e-1, 1e-2, 1e-6 if trouble == "tiny penalty" else 5e-3]
    _, coefs, intercepts = glm_path(X, y, "log_loss", alphas=alphas, max_iter=300)
    data, settings = measure(LocalDesign(X, y), 2), Settings(np.ones(260), tol=1e-6, max_iter=300)
    for alpha, theta in zip(alphas, np.c_[coefs.T, intercepts].copy(), strict=True):
        found = settings.problem(data, 150 * alpha, 1.0).evaluate(theta[None]).value
        assert found <= fit_glm(data, settings, 150 * alpha, 1.0).history["loss"][-1] * (1 + 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_outside_the_sampled_rows_is_named(monkeypatch, value):
    monkeypatch.setattr("clearfit.solvers.glm.data._ROWS_TO_SCALE_BY", 30)
    X, y, rng = table(0)
    X[:, 20], X[100, 200] = rng.normal(size=150), value
    with pytest.raises(InputError, match="X"):
        glm_path(X, y, "log_loss", alphas=[0.1, 0.05])


@pytest.mark.parametrize("seed", [1, 3])
def test_an_unpenalised_column_that_separates_is_named(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(203, 150))
    y = 1 * (rng.random(203) < 1 / (1 + np.exp(X[:, 1] - X[:, 0])))
    X[:, 5], factor = y * (rng.random(203) < 0.1), 1.0 * (np.arange(150) != 5)
    with pytest.warns(SeparationWarning, match="alpha=0.2"):
        glm_path(X, y, "log_loss", alphas=[0.2, 0.1], penalty_factor=factor)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("width", [1, 7, 260])
def test_threads_that_take_strengths_in_turn_reach_the_single_fits(monkeypatch, width, threads):
    monkeypatch.setattr("clearfit.solvers.glm.coordinate_path._ENTRIES_PER_THREAD", 1)
    monkeypatch.setattr("clearfit.solvers.glm.coordinate_path._LEAST_SPARE", 3)
    monkeypatch.setattr("clearfit.solvers.glm.coordinate_path.thread_count", lambda: threads)
    X, y, _ = table(width)
    data = measure(LocalDesign(X[:, :width], y), 2)
    settings = Settings(np.ones(width), standardize=True)
    strengths = strongest_l1(data, settings) * np.geomspace(1, 0.03, 23)
    path = CoordinatePath(data, settings, 1.0, Problem(data).null()).follow(strengths)
    for strength, result in list(zip(strengths, path, strict=True))[1::7]:
        best = fit_glm(data, settings._replace(tol=1e-8), strength, 1.0).model
        problem = settings.problem(data, strength, 1.0)
        assert problem.evaluate(result.model).value < problem.evaluate(best).value * (1 + 1e-6)
