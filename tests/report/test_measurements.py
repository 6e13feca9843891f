import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import inspection, metrics
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import scale

from clearfit.diagnosis.adapter import Adapted
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.report import effects, measured, probing, summaries


def test_importance_matches_the_closed_form_for_a_linear_model():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(5000, 4)), np.array([3.0, 0.0, -1.0, 0.5])
    y = X @ weights + rng.normal(size=5000)
    found = measured.importance(Adapted(LinearRegression().fit(X, y)), X, y)
    assert found.names == ["x0", "x2", "x3", "x1"]
    # Shuffling an independent column adds twice its share of the variance.
    expected = np.sqrt(1 + 2 * weights[[0, 2, 3, 1]] ** 2) - 1
    assert np.all(np.abs(found.rises - expected) < 3 * found.std_errors + 0.01)


def test_importance_of_a_classifier_agrees_with_scikit_learn():
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    model = LogisticRegression().fit(X, y)
    found = measured.importance(Adapted(model), X, y)
    oracle = inspection.permutation_importance(
        model, X, y, scoring="neg_log_loss", n_repeats=10, random_state=0
    ).importances_mean
    order = [int(name[1:]) for name in found.names]
    np.testing.assert_allclose(found.rises, oracle[order], atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_few_useful_columns_of_a_wide_table_are_found(form):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 700))
    model = Ridge().fit(X[:5], X[:5, 0])
    model.coef_ = rng.normal(scale=0.01, size=700)
    model.coef_[[3, 250, 699]] = 4, 2, 1
    found = measured.importance(Adapted(model), form(X), model.predict(X))
    assert found.names[:3] == ["x3", "x250", "x699"]
    assert found.columns == 700


def test_the_work_does_not_grow_with_the_rows():
    predicted = []

    class Counting(LinearRegression):
        def predict(self, X):
            predicted[-1] += len(X)
            return super().predict(X)

    X = np.random.default_rng(0).normal(size=(200_000, 3))
    model = Counting().fit(X[:50], X[:50, 0])
    for rows in 5_000, 200_000:
        predicted.append(0)
        measured.importance(Adapted(model), X[:rows], X[:rows, 0])
    assert predicted[0] == predicted[1]


def test_the_effect_in_a_linear_model_is_a_line_with_its_coefficient():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    model = Ridge().fit(X, y)
    effect = measured.effect(Adapted(model), "bmi", X)
    slopes = np.diff(effect.outputs[:, 0]) / np.diff(effect.values)
    np.testing.assert_allclose(slopes, model.coef_[2])
    assert X.bmi.min() <= effect.values.min() < effect.values.max() <= X.bmi.max()


def test_an_effect_matches_partial_dependence():
    X, y = load_wine(return_X_y=True)
    X, y = scale(X)[::2], y[::2]
    model = LogisticRegression().fit(X, y)
    effect = measured.effect(Adapted(model), 0, X)
    oracle = inspection.partial_dependence(model, X, [0], custom_values={0: effect.values})
    np.testing.assert_allclose(effect.outputs, oracle["average"].T)


def test_a_column_of_gaps_has_no_effect_to_show():
    rows = np.array([[np.nan, 1.0], [np.nan, 2.0]])
    variables = [probing.Variable("empty"), probing.Variable("full")]
    probe = probing.Probe(lambda changed: changed[:, 1:], variables, rows, [], Objective())
    assert [effect.column for effect in effects.measure_effects(probe, [0, 1])] == ["full"]


@given(st.integers(2, 60), st.integers(1, 300), st.integers(0, 99))
def test_a_confusion_matrix_counts_every_row_once(classes, rows, seed):
    actual, picked = np.random.default_rng(seed).integers(classes, size=(2, rows))
    found = summaries.summarise_confusion(actual, picked, [str(k) for k in range(classes)])
    assert found.counts.sum() == rows
    assert found.counts.trace() == np.sum(actual == picked)
    kept = [int(name) for name in found.classes if name.isdigit()]
    oracle = metrics.confusion_matrix(actual, picked, labels=range(classes))
    np.testing.assert_array_equal(found.counts[: len(kept), : len(kept)], oracle[kept][:, kept])


def test_calibration_tells_true_probabilities_from_overconfident_ones():
    rng = np.random.default_rng(0)
    chance = rng.uniform(size=20_000)
    actual = (rng.uniform(size=20_000) < chance).astype(int)

    def worst_gap(stated):
        both = np.column_stack([1 - stated, stated])
        found = summaries.summarise_calibration(Targets(actual), both, ["no", "yes"])
        assert found.counts.sum() == 20_000
        return np.abs(found.observed - found.stated).max()

    assert worst_gap(chance) < 0.04
    assert worst_gap(chance**3 / (chance**3 + (1 - chance) ** 3)) > 0.15


@given(st.integers(1, 400), st.sampled_from([0.0, 1e-9, 1.0, 1e12]), st.sampled_from([0.0, 1e18]))
def test_residual_summaries_count_every_row(rows, spread, centre):
    actual, predicted = centre + spread * np.random.default_rng(rows).normal(size=(2, rows))
    found = summaries.summarise_residuals(actual, predicted)
    assert found.counts.sum() == rows
    assert found.shares.sum() == pytest.approx(1)
    assert found.typical == pytest.approx(np.median(np.abs(actual - predicted)))


def test_a_long_history_is_thinned_but_keeps_its_best_epoch():
    validation = np.ones(5000)
    validation[1234] = 0.5
    losses = summaries.summarise_losses(
        {"loss": validation, "validation_loss": validation}, "epoch"
    )
    assert len(losses.steps) < 500
    assert losses.steps[losses.validation.argmin()] == 1235
    assert (losses.steps[0], losses.steps[-1]) == (1, 5000)


def test_mistakes_among_pooled_classes_are_still_mistakes():
    actual = np.arange(60)
    found = summaries.summarise_confusion(actual, np.roll(actual, 1), list(map(str, actual)))
    assert (found.counts.trace(), found.counts.sum()) == (0, 60)
