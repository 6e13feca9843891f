import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import SGDClassifier, SGDRegressor

from clearfit import InputError, LMSRegressor, trace_step

X, START = np.array([1.5, -2.0, 0.1]), np.array([0.3, 0.1, 0.02])


def test_textbook_stochastic_lms():
    first = trace_step("lms", x=[1], y=2, bias=None, learning_rate=0.1)
    second = trace_step("lms", [2], 4, first.updated_weights, None, learning_rate=0.05)
    assert_allclose([first.updated_weights, second.updated_weights], [[0.2], [0.56]])
    assert second.updated_bias is None


@pytest.mark.parametrize("kind", ["lms", "perceptron", "logistic"])
def test_a_step_is_that_of_scikit_learns_sgd(kind):
    rule = {
        "penalty": "elasticnet",
        "alpha": 1.0,
        "l1_ratio": 0.4,
        "learning_rate": "constant",
        "eta0": 0.1,
    }
    if kind == "lms":
        model, classes = SGDRegressor(**rule), {}
    else:
        model, classes = (
            SGDClassifier(kind.replace("logistic", "log_loss"), **rule),
            {"classes": [0, 1]},
        )
    model.coef_, model.intercept_ = START.copy()[None] if classes else START.copy(), np.array([0.2])
    model.partial_fit([X], [0], **classes)
    step = trace_step(kind, X, 0, START, 0.2, learning_rate=0.1, l1=0.4, l2=0.6)
    assert_allclose(step.updated_weights, model.coef_.ravel(), atol=1e-12)
    assert_allclose(step.updated_bias, model.intercept_)
    assert step.updated_weights[2] == 0
    assert_allclose(
        START + step.data_change + step.l2_change + step.l1_change, step.updated_weights, atol=1e-15
    )
    assert "L1 adds" in step.to_text()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_step_is_that_of_the_lms_estimator():
    model = LMSRegressor(1, c1=0.1, c2=0, max_iter=1, l1=0.4, l2=0.6, fit_intercept=False)
    model.fit([X], [2.0], coef_init=START)
    step = trace_step("lms", X, 2, START, None, learning_rate=0.1, l1=0.4, l2=0.6)
    assert_allclose(step.updated_weights, model.coef_)


def test_the_perceptron_moves_only_on_a_mistake():
    assert_allclose(trace_step("perceptron", X, 1, START).updated_weights, START)
    assert_allclose(trace_step("perceptron", X, 1, learning_rate=1).updated_weights, X)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("svm", X, 1), "one of lms"),
        (("logistic", X, 2), "must be a class"),
        (("lms", X, 1, [1]), "3 numbers"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        trace_step(*arguments)
