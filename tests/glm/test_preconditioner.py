"""The stand-ins for the Hessian's inverse, against the Hessian itself."""

import numpy as np
import pytest
from scipy import sparse

from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm, fit_roughly
from clearfit.solvers.glm.preconditioner import Diagonal, Levels, Neighbours, preconditioner_for
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.glm.solve import Settings
from clearfit.solvers.neighbours import Neighbourhoods, find_neighbours


def problem_of(X, l2=1.0, weight=None):
    return Problem(measure(LocalDesign(X, np.arange(X.shape[0]) % 2, weight), 2), 0.0, l2)


def condition(preconditioner):
    """Of the preconditioned Hessian. The preconditioner must be symmetric and positive."""
    problem = preconditioner.problem
    point = problem.evaluate(problem.null())
    units = np.eye(len(problem.live))[problem.live]
    operators = (
        preconditioner.at(point),
        problem.hessian_operator(point.theta, problem.data.scaling),
    )
    inverse, hessian = (np.vstack([times(u[None]) for u in units]) @ units.T for times in operators)
    np.testing.assert_allclose(inverse, inverse.T, atol=1e-9 * abs(inverse).max())
    root = np.linalg.cholesky(inverse)
    return np.linalg.cond(root.T @ hessian @ root)


def one_hot(rng, counts, n_rows=600):
    return np.hstack([np.eye(count)[rng.integers(count, size=n_rows)] for count in counts])


@pytest.mark.parametrize("width", [5, 150])
def test_neighbours_undo_correlation_in_any_units(width):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, width)) + 3 * rng.normal(size=(1500, 1))).cumsum(axis=1)
    X = (X + 100) * 10.0 ** rng.integers(-2, 5, width)
    X[:, 2] = 7.0
    problem = problem_of(X, weight=rng.choice([0.0, 1, 2], 1500))
    found = Neighbourhoods(problem.design.sample(2), problem.data.scaling.centre, problem.live)
    neighbours = Neighbours(problem, found)
    assert condition(neighbours) < condition(Diagonal(problem)) / 30


def test_neighbours_are_sought_only_among_correlated_columns():
    X = np.random.default_rng(0).normal(size=(300, 400))

    def found():
        return find_neighbours(LocalDesign(X, X[:, 0]), X.mean(axis=0), np.ones(400, bool), 1e6)

    assert found() is None
    X[:, 1:] += X[:, :-1]
    assert found() is not None


def test_levels_undo_the_aliasing_of_one_hot_columns():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(600, 2)) * [1, 1e9]
    common = rng.random((600, 1)) < 0.8
    X = np.c_[numbers, common, ~common, one_hot(rng, [20, 7]), np.zeros(600), one_hot(rng, [5])]
    problem = problem_of(sparse.csr_array(X), rng.uniform(1e-3, 1e-2, X.shape[1]))
    levels = preconditioner_for(problem)
    assert isinstance(levels, Levels)
    assert condition(levels) < 20 < 1e4 < condition(Diagonal(problem))


def test_columns_that_add_up_to_one_only_on_average_are_no_levels():
    rng = np.random.default_rng(0)
    X = rng.permuted(one_hot(rng, [20]), axis=0)
    assert type(preconditioner_for(problem_of(sparse.csr_array(X)))) is Diagonal


def test_a_rough_fit_comes_near_the_optimum():
    rng = np.random.default_rng(0)
    X = one_hot(rng, [300, 200, 5])
    y = (X @ rng.normal(size=505) + rng.logistic(size=600) > 0).astype(np.intp)
    data, settings = measure(LocalDesign(sparse.csr_array(X), y), 2), Settings(np.ones(505))
    best = fit_glm(data, settings, 1.0, 0.0).history["loss"]
    rough = fit_roughly(data, settings._replace(tol=1e-2), 1.0, 0.0).history["loss"]
    assert len(rough) < len(best)
    assert rough[-1] == pytest.approx(best[-1], rel=1e-3)
