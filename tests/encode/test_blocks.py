"""Every form of the blocks is the same matrix, and so gives the same linear fits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.problem import Examples
from clearfit.tables import Blocks


def flags_and_levels(rng, rows, flags):
    """Blocks whose numbers are standardised rare flags, and their matrix."""
    dense = (rng.random((rows, flags)) < 0.03) * rng.uniform(1, 5, flags) - rng.random(flags)
    sizes = np.array([3, 7])
    index = rng.integers(-1, sizes, (rows, 2)).astype(np.int32)
    words = sparse.random_array((rows, 5), density=0.2, format="csr", rng=rng)
    levels = [slots[:, None] == np.arange(size) for slots, size in zip(index.T, sizes, strict=True)]
    return Blocks(dense, index, sizes, words), np.hstack([dense, *levels, words.toarray()])


@pytest.mark.parametrize(("rows", "flags"), [(0, 3), (1, 0), (40, 2), (2500, 250)])
def test_dense_and_sparse_forms_agree(rows, flags):
    blocks, X = flags_and_levels(np.random.default_rng(rows), max(rows, 1), flags)
    blocks, X = blocks.take(slice(rows)), X[:rows]
    np.testing.assert_array_equal(blocks.toarray(), X)
    np.testing.assert_array_equal(blocks.tocsr().toarray(), X)
    assert blocks.tocsr().nnz == np.count_nonzero(X)


@pytest.mark.parametrize("classes", [False, True])
def test_rare_flags_are_fitted_as_a_sparse_matrix_with_the_same_optimum(classes):
    rng = np.random.default_rng(0)
    blocks, X = flags_and_levels(rng, 1200, 250)
    y = (X - X.mean(axis=0)) @ rng.normal(size=X.shape[1]) / 4 + rng.normal(size=len(X))
    y = (y > 0).astype(np.intp) if classes else y
    sample = Sample.of(Examples(blocks, Targets(y)))
    assert sample.X.nnz < X.size / 20
    if classes:
        objective, oracle = Objective("log_loss", 2), LogisticRegression(C=0.1, tol=1e-9)
        expected = oracle.set_params(solver="newton-cholesky").fit(X, y).decision_function(X)
    else:
        objective, expected = Objective(), Ridge(10.0).fit(X, y).predict(X)
    fit = fit_linear(objective, sample, 10.0, fit_linear(objective, sample, 30.0, rough=True))
    np.testing.assert_allclose(fit.scores(blocks)[:, 0], expected, atol=5e-3)
