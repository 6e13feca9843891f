import warnings
from types import SimpleNamespace

import pytest
from sklearn import linear_model, neural_network

import clearfit


@pytest.fixture(params=["clearfit", "scikit-learn"])
def library(request):
    """The estimators of either library, under the names that they share."""
    if request.param == "clearfit":
        return clearfit
    return SimpleNamespace(**{**vars(linear_model), **vars(neural_network)})


@pytest.fixture
def diagnosed():
    """Fit on the first rows, and diagnose with the rest as test rows."""

    def run(model, X, y, train_share=0.7):
        n = int(train_share * len(y))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.fit(X[:n], y[:n])
        return clearfit.diagnose(model, X[:n], y[:n], X[n:], y[n:])

    return run
