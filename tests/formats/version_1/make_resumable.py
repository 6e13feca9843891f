"""Make model files that stopped in mid-training, with what they predict after training on.

Like the others here, they were made by the release that wrote version 1, and are not made again.
"""

import json
import warnings

import clearfit
from tests.formats.version_1.make import FOLDER, arrays, new_rows

_NETWORK = {"hidden_layer_sizes": (4,), "random_state": 0, "max_iter": 4}
RESUMABLE = {
    "averaged_network": ("MLPRegressor", {**_NETWORK, "averaging": 0.9, "dropout": 0.1}),
    "momentum_network": ("MLPClassifier", {**_NETWORK, "solver": "sgd", "dtype": "float64"}),
    "stopped_network": ("MLPRegressor", {**_NETWORK, "early_stopping": True, "warm_start": True}),
    "averaged_sgd": ("SGDRegressor", {"random_state": 0, "average": True, "max_iter": 4}),
    "scaled_sgd": ("SGDClassifier", {"random_state": 0, "standardize": True, "max_iter": 4}),
    "perceptron": ("Perceptron", {"random_state": 0, "max_iter": 4}),
}


def trained_on(model, method="partial_fit"):
    X, y, labels = arrays()
    method = "fit" if model.warm_start else method
    with warnings.catch_warnings(action="ignore"):
        return getattr(model, method)(X, y if "Regressor" in type(model).__name__ else labels)


def scores(model):
    names = ("decision_function", "predict_proba", "predict")
    method = next(getattr(model, name) for name in names if hasattr(model, name))
    return method(new_rows("estimator")).tolist()


if __name__ == "__main__":
    expected = {}
    for name, (kind, parameters) in RESUMABLE.items():
        model = trained_on(getattr(clearfit, kind)(**parameters), "fit")
        clearfit.save(model, FOLDER / f"resumed_{name}.clearfit")
        expected[name] = [scores(model), scores(trained_on(trained_on(model)))]
    (FOLDER / "resumed.json").write_text(json.dumps(expected) + "\n")
