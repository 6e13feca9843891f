import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from clearfit import LinearRegression

RNG = np.random.default_rng(0)
X = RNG.normal(2, size=(40, 3)) @ [[1, 0.8, 0], [0, 1, 0], [0, 0, 1]]
Y = X @ [1, 0, -0.3] + RNG.normal(size=40)


def summary_of(X, y=Y, weight=None, **options):
    return LinearRegression(**options).fit(X, y, weight).summary(X, y, weight)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_textbook_formulas(form, fit_intercept):
    A = np.column_stack([np.ones(40), X]) if fit_intercept else X
    estimate, (errors,), *_ = np.linalg.lstsq(A, Y)
    freedom = 40 - A.shape[1]
    std_error = np.sqrt(errors / freedom * np.linalg.inv(A.T @ A).diagonal())
    found = summary_of(form(X), fit_intercept=fit_intercept)
    np.testing.assert_allclose(found.estimate, estimate)
    np.testing.assert_allclose(found.std_error, std_error)
    np.testing.assert_allclose(found.p_value, 2 * stats.t.sf(abs(estimate / std_error), freedom))
    expected = stats.t.interval(0.95, freedom, estimate, std_error)
    np.testing.assert_allclose([found.lower, found.upper], expected)


def test_inflation_factors_and_units():
    found = summary_of(X * [1e-8, 1, 1e8] + [0, 1e6, 0])
    np.testing.assert_allclose(found.vif[1:], np.linalg.inv(np.corrcoef(X.T)).diagonal())
    np.testing.assert_allclose(found.p_value[1:], summary_of(X).p_value[1:], rtol=1e-6)


def test_aliased_columns_are_marked_and_leave_the_others_alone():
    found = summary_of(np.column_stack([X, 2 * X[:, 0], np.ones(40)]))
    assert found.aliased.tolist() == [False, True, False, False, True, True]
    assert np.isnan(found.p_value[found.aliased]).all()
    np.testing.assert_allclose(found.std_error[[0, 2, 3]], summary_of(X).std_error[[0, 2, 3]])
    assert str(found).count("aliased") == 3
    assert summary_of(np.eye(2)[np.arange(40) % 2]).aliased.all()


def test_weights_can_count_as_rows():
    counts = np.arange(40) % 3
    repeated = summary_of(X.repeat(counts, axis=0), Y.repeat(counts))
    model = LinearRegression().fit(X, Y, counts)
    found = model.summary(X, Y, counts, weights_are_counts=True)
    np.testing.assert_allclose(found.p_value, repeated.p_value)


def test_an_exact_fit_has_no_p_values():
    found = summary_of(X[:4], Y[:4])
    assert np.isnan(found.p_value).all()
    assert "cannot be estimated" in str(found)


def test_names_stay_text():
    found = summary_of(pd.DataFrame(X, columns=["age", "<b>", "two\nlines"]))
    assert [line.split()[0] for line in str(found).splitlines()[1:4]] == ["intercept", "age", "<b>"]
    assert "two\\nlines" in str(found)
    assert "<b>" not in found._repr_html_()


def test_other_rows_are_refused():
    with pytest.raises(ValueError, match="rows and sample_weight that fit had"):
        LinearRegression().fit(X, Y).summary(X[:30], Y[:30])
