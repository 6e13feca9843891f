import contextlib

import pytest

from clearfit import DivergenceError
from clearfit.playground import LinearRun, Run
from clearfit.playground.network_findings import NetworkClinic


def trained(kind, epochs, **settings):
    run = kind(**settings)
    with contextlib.suppress(DivergenceError):
        run.train(epochs)
    return run


def codes(run):
    return [finding.code for finding in run.findings()]


@pytest.mark.parametrize("dataset", ["circle", "xor", "blobs", "plane"])
@pytest.mark.parametrize("epochs", [0, 20, 300])
def test_a_healthy_run_has_no_findings(dataset, epochs):
    assert trained(Run, epochs, dataset=dataset).findings() == []


WILD_XOR = {"dataset": "xor", "activation": "leaky_relu", "optimiser": "adam", "learning_rate": 10}


@pytest.mark.parametrize(
    ("expected", "settings"),
    [
        (["overfitting"], {"noise": 50, "train_share": 10}),
        (["strong_penalty"], {"l2": 0.1}),
        (["strong_penalty"], {"l2": 0.1, "activation": "relu"}),
        (["strong_penalty"], {"dropout": 0.5}),
        (["underfitting"], {"dataset": "spiral", "classes": 3, "optimiser": "adam"}),
        (["underfitting"], {"dataset": "xor", "layers": []}),
        (["underfitting"], {"learning_rate": 1e-5}),
        (["diverging", "saturated_units"], {"learning_rate": 10}),
        (["diverging", "saturated_units"], {"learning_rate": 10, "loss": "squared_error"}),
        (["diverging"], {"dataset": "plane", "activation": "identity", "learning_rate": 10}),
        (["vanishing_gradients"], {"layers": [2] * 6, "activation": "sigmoid"}),
        (
            ["diverging", "dead_units"],
            {"layers": [8, 8], "activation": "relu", "optimiser": "adam", "learning_rate": 1},
        ),
    ],
    ids=str,
)
def test_a_fault_is_named_and_its_remedy_mends_it(expected, settings):
    run = trained(Run, 400, **settings)
    first, *_ = findings = run.findings()
    assert [finding.code for finding in findings] == expected
    mended = trained(Run, 400, **settings | first.change)
    assert mended.findings() == []
    assert mended.now.test_loss < 0.6 * run.now.test_loss
    if first.tried.metric == "test loss" and not run.diverged:
        shown = run.now.test_loss, mended.now.test_loss
        assert (first.tried.before, first.tried.after) == pytest.approx(shown)


def test_more_training_points_are_judged_on_points_that_neither_run_has_seen():
    run = trained(Run, 400, noise=50, train_share=10)
    (found,) = run.findings()
    mended = trained(Run, 400, **run.settings | found.change)
    assert mended.cut > run.cut
    assert found.tried.before == pytest.approx(run.losses()[mended.cut :].mean())
    assert found.tried.after == pytest.approx(mended.now.test_loss)


def test_sure_mistakes_are_not_called_guessing():
    run = trained(Run, 400, **WILD_XOR)
    assert codes(run)[0] == "diverging"
    assert "more test points right than guessing" in NetworkClinic(run).verdict()


def test_looking_for_faults_leaves_the_run_alone():
    run, twin = (trained(Run, 50, l2=0.1) for _ in range(2))
    assert codes(run) == ["strong_penalty"]
    for each in run, twin:
        each.train(5)
    assert (run.model.parameters == twin.model.parameters).all()


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("diverging", {"scaled": False, "c1": 1}),
        ("diverging", {"c1": 5, "descent": "stochastic"}),
        ("unscaled_features", {"scaled": False, "c1": 0.03}),
        ("not_converged", {"c1": 0.003}),
        ("strong_penalty", {"dataset": "slope", "l1": 1}),
        ("separation", {"dataset": "apart", "c1": 3}),
        ("underfitting", {"dataset": "xor", "classifier": "perceptron"}),
    ],
    ids=str,
)
def test_a_linear_models_fault_is_named_and_mended(code, settings):
    (found,) = trained(LinearRun, 120, **settings).findings()
    assert found.code == code
    assert found.tried.after < found.tried.before / 2
    assert trained(LinearRun, 120, **settings | found.change).findings() == []
