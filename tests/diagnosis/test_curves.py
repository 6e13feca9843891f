import json

import numpy as np
import pytest
from sklearn import linear_model, model_selection

import clearfit
from clearfit import InputError
from clearfit.diagnosis.curves import learning_curve, validation_curve

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = X[:, 0] ** 2 + X[:, 1] + 0.3 * rng.normal(size=200)
FOLDS = model_selection.KFold(4)


def test_a_penalty_curve_matches_scikit_learn():
    alphas = [0.1, 10, 1000]
    curve = validation_curve(clearfit.Ridge(), X, y, "penalty", alphas, cv=FOLDS)
    train, validation = model_selection.validation_curve(
        linear_model.Ridge(),
        X,
        y,
        param_name="alpha",
        param_range=alphas,
        cv=FOLDS,
        scoring="neg_root_mean_squared_error",
    )
    np.testing.assert_allclose(curve.train, -train)
    np.testing.assert_allclose(curve.validation, -validation)


def test_the_penalty_of_a_classifier_is_one_over_c():
    labels = np.where(y > 1, "high", "low")
    curve = validation_curve(clearfit.LogisticRegression(), X, labels, "penalty", [20], cv=FOLDS)
    oracle = linear_model.LogisticRegression(C=0.05, tol=1e-10)
    losses = -model_selection.cross_val_score(oracle, X, labels, cv=FOLDS, scoring="neg_log_loss")
    np.testing.assert_allclose(curve.validation[0], losses, rtol=1e-3)


def test_the_degree_curve_finds_the_true_degree():
    curve = validation_curve(clearfit.LinearRegression(), X, y, "degree")
    assert curve.best == 2
    assert (np.diff(curve.train.mean(axis=1)) < 0).all()
    assert "best" in str(curve)


def test_the_two_errors_of_a_learning_curve_close_in():
    wide = rng.normal(size=(200, 12))
    curve = learning_curve(clearfit.Ridge(), wide, wide.sum(axis=1) + rng.normal(size=200))
    gaps = (curve.validation - curve.train).mean(axis=1)
    assert curve.values[-1] == 160
    assert gaps[0] > 4 * gaps[-1] > 0


@pytest.mark.parametrize(
    ("parameter", "values"),
    [("learning_rate", [1e-5, 1e-2]), ("batch_size", [150, 5]), ("epochs", [1, 60])],
)
def test_more_or_longer_steps_fit_better(parameter, values):
    model = clearfit.MLPRegressor(hidden_layer_sizes=(16,), max_iter=10, random_state=0)
    curve = validation_curve(model, X, y, parameter, values, cv=2)
    assert (curve.train[0] > curve.train[1]).all()


def test_a_rate_that_diverges_is_shown_and_not_raised():
    curve = validation_curve(
        clearfit.SGDRegressor(random_state=0), X, y, "learning_rate", [0.01, 50]
    )
    assert curve.best == 0.01
    assert "diverged" in str(curve)
    assert json.loads(json.dumps(curve.to_dict(), allow_nan=False))["validation"][1] == [None] * 5


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Choose from rows, penalty"):
        validation_curve(clearfit.Ridge(), X, y, "alpha")
    with pytest.raises(InputError, match="Ridge has no batch size"):
        validation_curve(clearfit.Ridge(), X, y, "batch_size")
    with pytest.raises(InputError, match="from 2 to 160"):
        learning_curve(clearfit.Ridge(), X, y, [1000])


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (clearfit.Perceptron(), "penalty"),
        (clearfit.LogisticRegression(penalty="none"), "penalty"),
        (clearfit.MLPClassifier(solver="lbfgs"), "learning_rate"),
    ],
)
def test_a_setting_that_the_estimator_would_ignore_is_refused(estimator, parameter):
    with pytest.raises(InputError, match="to vary"):
        validation_curve(estimator, X, y > 1, parameter)
