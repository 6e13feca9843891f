import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import linear_model, neural_network
from sklearn.base import clone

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


@pytest.fixture
def cured(diagnosed):
    """Follow the printed remedy of a finding, see the test error fall, and diagnose again."""

    def run(model, X, y, code, train_share=0.7):
        before = diagnosed(model, X, y, train_share)
        (finding,) = [finding for finding in before.findings if finding.code == code]
        verb, code_text = finding.remedy.removesuffix(".").split(" ", 1)
        assert verb in ("Set", "Use"), finding
        text = f"model.set_params({code_text})" if verb == "Set" else code_text
        mended = eval(text, {"clearfit": clearfit, "model": clone(model), "inf": np.inf})
        if "random_state" in mended.get_params():
            mended.set_params(random_state=0)
        after = diagnosed(mended, X, y, train_share)
        assert finding.tried.before == pytest.approx(before.errors.test)
        assert finding.tried.after < finding.tried.before
        assert after.errors.test < before.errors.test
        return after

    return run
