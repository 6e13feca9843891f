import inspect

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator

import clearfit

NAMES = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "SGDClassifier",
    "SGDRegressor",
]
# A weight makes one step longer, while repeated rows make several. scikit-learn's fail these too.
STOCHASTIC = {
    f"check_sample_weight_equivalence_on_{kind}_data": "steps are not repeated rows"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*NAMES, "LMSRegressor"])
def test_check_estimator(name):
    model = getattr(clearfit, name)()
    quick = {"Cs": 3, "cv": 3} if "CV" in name else {} if "Logistic" in name else {"max_iter": 50}
    expected = {} if "Logistic" in name else STOCHASTIC
    results = check_estimator(model.set_params(**quick), expected_failed_checks=expected)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("name", NAMES)
def test_takes_scikit_learns_parameters(name):
    theirs, ours = getattr(linear_model, name), getattr(clearfit, name)
    assert set(inspect.signature(theirs).parameters) < set(inspect.signature(ours).parameters)
    X, y = load_iris(return_X_y=True)
    model = ours(**theirs().get_params() | {"random_state": 0}).fit(X / 4, y > 0)
    assert model.score(X / 4, y > 0) > 0.7


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*NAMES, "LMSRegressor"])
def test_saved_models_predict_and_train_alike(name, tmp_path):
    X, y = load_iris(return_X_y=True)
    model = getattr(clearfit, name)(random_state=0).fit(X, y)
    clearfit.save(model, tmp_path / "model.clearfit")
    loaded = clearfit.load(tmp_path / "model.clearfit")
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y), loaded.partial_fit(X, y)
    np.testing.assert_array_equal(loaded.coef_, model.coef_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
