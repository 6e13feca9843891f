import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pydantic_core import to_json
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, Perceptron

from clearfit import DivergenceError, InputError, LMSRegressor
from clearfit.playground import LinearRun, Run
from clearfit.playground.linear import views
from clearfit.playground.linear.session import LinearSession


def training(run):
    return run.problem.X[: run.cut, :-1], run.problem.y[: run.cut]


def test_batch_descent_is_the_lms_rule_on_the_mean_loss():
    run = LinearRun(dataset="slope", scaled=False, c1=0.2, c2=3, a=0.5, l1=0.02, l2=0.1)
    run.train(25)
    n = run.cut
    rule = LMSRegressor(
        c1=0.2 / n, c2=3, a=0.5, l1=0.02 * n, l2=0.1 * n, max_iter=25, gradient_tol=None
    ).fit(*training(run))
    assert_allclose(run.weights, [*rule.coef_, rule.intercept_], atol=1e-12)
    assert_allclose(run.descent.path[1:], rule.history_["coef"], atol=1e-6)


@pytest.mark.parametrize(
    "chosen",
    [{"degree": 3}, {"dataset": "xor"}, {"dataset": "apart", "classifier": "perceptron"}],
)
def test_each_traced_update_is_the_one_that_training_makes(chosen):
    stepped, played = (
        LinearRun(descent="stochastic", a=0.5, l1=0.01, l2=0.1, **chosen) for _ in range(2)
    )
    for _ in range(stepped.cut + 7):
        _, trace = stepped.step()
        assert_allclose(stepped.weights, [*trace.updated_weights, trace.updated_bias], atol=1e-12)
    stepped.train(2)
    played.train(3)
    assert stepped.now.epoch == 3
    for ours, theirs in zip(stepped.descents, played.descents, strict=True):
        assert_array_equal(ours.weights, theirs.weights)


def test_the_perceptron_learns_from_its_mistakes_until_there_are_none():
    run = LinearRun(dataset="apart", classifier="perceptron", descent="stochastic", c1=2)
    (X, y), oracle = training(run), Perceptron()
    while run.now.train_loss:
        point, _ = run.step_to_mistake()
        oracle.partial_fit(X[[point]], y[[point]], classes=[-1, 1])
        assert_allclose(run.weights, [*oracle.coef_[0], *oracle.intercept_])
    with pytest.raises(InputError, match="no mistake is left"):
        run.step_to_mistake()


def test_l1_takes_a_weight_to_exactly_zero():
    run = LinearRun(dataset="slope", l1=0.1, c1=1)
    run.train(100)
    oracle = Lasso(0.1, tol=1e-12).fit(*training(run))
    assert run.weights[1] == 0
    for weights in run.weights, run.problem.minimum:
        assert_allclose(weights, [*oracle.coef_, oracle.intercept_], atol=1e-6)


@pytest.mark.parametrize("dataset", ["slope", "xor"])
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.3}, {"l1": 0.02, "l2": 0.1}])
def test_the_minimum_is_that_of_the_objective(dataset, penalty):
    problem = LinearRun(dataset=dataset, scaled=False, **penalty).problem
    oracle = minimize(problem.objective, np.zeros(3), method="Powell", tol=1e-10)
    assert problem.objective(problem.minimum) <= oracle.fun + 1e-9


def test_separable_weights_grow_until_they_are_penalised():
    run = LinearRun(dataset="apart", c1=3)
    sizes = []
    for l2 in 0, 0, 0.1, 0.1:
        run.change(l2=l2)
        run.train(100)
        sizes.append(np.linalg.norm(run.weights))
    assert sizes[1] > 1.1 * sizes[0]
    assert sizes[3] == pytest.approx(sizes[2])
    assert LinearRun(dataset="apart").problem.minimum is None


def test_unscaled_descent_crawls_zigzags_and_diverges():
    def turns(c1):
        run = LinearRun(scaled=False, c1=c1)
        run.train(20)
        steps = np.diff(run.descent.path[:, 0])
        return int((steps[1:] * steps[:-1] < 0).sum())

    assert (turns(0.03), turns(0.5) >= 6) == (0, True)
    with pytest.raises(DivergenceError):
        turns(1)


def test_the_errors_part_as_the_degree_rises():
    run = LinearRun(dataset="wave")
    (x, y), cut = run.points.coordinates.T, run.cut
    errors = run.problem.errors_by_degree()
    for degree, found in enumerate(errors, 1):
        losses = (np.polynomial.Polynomial.fit(x[:cut], y[:cut], degree)(x) - y) ** 2 / 2
        assert found == pytest.approx((losses[:cut].mean(), losses[cut:].mean()), rel=1e-5)
    assert errors[8][0] < errors[2][0] < errors[2][1] < errors[8][1] / 4


@pytest.mark.parametrize(("penalty", "norm"), [("l1", 1), ("l2", 2)])
def test_the_diamond_or_circle_passes_through_the_minimum(penalty, norm):
    run = LinearRun(dataset="slope", **{penalty: 0.1})
    landscape = views.frame(run)["landscape"]
    (ball,), side = landscape["ball"], landscape["axes"][0]["high"] - landscape["axes"][0]["low"]
    radii = np.linalg.norm((np.array(ball) - landscape["origin"]) * side, norm, axis=1)
    assert_allclose(radii, np.linalg.norm(run.problem.minimum[:2], norm), rtol=3e-3)


def test_the_script_repeats_drags_steps_and_rewinds():
    run = LinearRun(dataset="xor", degree=2, a=0.5)
    run.train(9)
    run.change(moved=[(1, 0.5, 0.5)])
    run.rewind(4)
    assert run.settings.moved == ()
    run.change(moved=[(3, -5, 2.5)], l1=0.01)
    run.train(3)
    run.set_weights([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    run.change(descent="stochastic")
    run.step_to_mistake()
    run.train(2)
    names = {}
    exec(run.script(), names)
    assert names["run"].now[:3] == run.now[:3]
    assert_array_equal(names["run"].weights, run.weights)


def test_the_network_gets_the_same_points():
    run = LinearRun(dataset="xor", data_seed=3, moved=[(0, 1.5, -2)])
    network = Run(**views.scene(run)["network"])
    assert network.cut == run.cut
    assert_array_equal(network.points.coordinates, run.points.coordinates)
    assert_array_equal(network.points.targets, run.points.targets)


SETTINGS = st.fixed_dictionaries(
    {
        "dataset": st.sampled_from(["line", "slope", "apart", "circle"]),
        "classifier": st.sampled_from(["logistic", "perceptron"]),
        "sample_size": st.sampled_from([20, 100]),
        "train_share": st.just(10),
        "degree": st.sampled_from([1, 2, 9]),
        "scaled": st.booleans(),
        "descent": st.sampled_from(["batch", "stochastic"]),
        "c1": st.sampled_from([0.001, 1, 100]),
        "l1": st.sampled_from([0, 0.001, 10]),
        "l2": st.sampled_from([0, 10]),
        "moved": st.sampled_from([[], [[0, 6, 6], [1, 6, 6]]]),
    }
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=20)
@given(SETTINGS)
def test_any_settings_give_replies_that_a_browser_can_read(chosen):
    session = LinearSession()
    requests = [
        {"type": "open", "settings": chosen},
        *[{"type": "train", "epochs": 3}] * 2,
        {"type": "trace"},
    ]
    replies = [session.answer(json.dumps(request)) for request in requests]
    for reply in [*replies, session.run.findings()]:
        assert "error" not in json.loads(to_json(reply), parse_constant=pytest.fail)
