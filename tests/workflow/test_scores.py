import numpy as np
import pytest
from sklearn import metrics

from clearfit import InputError
from clearfit.evaluation import metrics as ours
from clearfit.evaluation.intervals import ErrorSizes
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets


def objective_of(outputs):
    return Objective() if outputs.ndim == 1 else Objective("log_loss", outputs.shape[1])


def score(y, outputs, weights=None, threshold=None):
    return objective_of(outputs).scores(Targets(y, weights), outputs, threshold)


def standard_errors(y, outputs, weights=None, clusters=None, threshold=None):
    targets = Targets(y, weights)
    measures = objective_of(outputs).measures(targets, outputs, threshold)
    return ours.standard_errors(measures, targets, clusters)


def regression(rng, rows=300):
    predictions = rng.normal(size=rows)
    return predictions + rng.normal(size=rows), predictions


def classification(rng, rows=300, classes=2):
    y = rng.integers(classes, size=rows)
    # Rounding makes ties.
    odds = np.exp((np.eye(classes)[y] + rng.normal(size=(rows, classes))).round())
    return y, odds / odds.sum(axis=1, keepdims=True)


WEIGHTS = np.random.default_rng(1).exponential(size=300)


@pytest.mark.parametrize("w", [None, WEIGHTS])
@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_regression_scores_match_scikit_learn(unit, w):
    y, predictions = regression(np.random.default_rng(0))
    expected = {
        "rmse": unit * metrics.root_mean_squared_error(y, predictions, sample_weight=w),
        "mae": unit * metrics.mean_absolute_error(y, predictions, sample_weight=w),
        "r2": metrics.r2_score(y, predictions, sample_weight=w),
    }
    assert score(unit * y, unit * predictions, w) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("w", [None, WEIGHTS])
@pytest.mark.parametrize("classes", [2, 4])
def test_classification_scores_match_scikit_learn(classes, w):
    y, p = classification(np.random.default_rng(0), classes=classes)
    ranks, flagged = p[:, 1] if classes == 2 else p, p[:, 1] >= 0.3
    chosen = np.where(flagged, 1, (p * (np.arange(classes) != 1)).argmax(axis=1))
    expected = {
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "accuracy": metrics.accuracy_score(y, chosen, sample_weight=w),
        "auc": metrics.roc_auc_score(y, ranks, multi_class="ovr", sample_weight=w),
        "precision": metrics.precision_score(y == 1, flagged, sample_weight=w),
        "recall": metrics.recall_score(y == 1, flagged, sample_weight=w),
        "flagged": np.average(flagged, weights=w),
    }
    if classes == 2:
        expected["average_precision"] = metrics.average_precision_score(y, ranks, sample_weight=w)
    assert score(y, p, w, threshold=0.3) == pytest.approx(expected)
    recalls = [
        each.value for each in ours.recalls(Targets(y, w), p.argmax(axis=1), list("abcd")[:classes])
    ]
    assert recalls == pytest.approx(
        metrics.recall_score(y, p.argmax(axis=1), average=None, sample_weight=w)
    )


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_deviances_match_scikit_learn(name, power):
    y, means = np.exp(regression(np.random.default_rng(0)))
    y = y if name == "gamma" else y.round()
    expected = metrics.mean_tweedie_deviance(y, means, sample_weight=WEIGHTS, power=power)
    assert Objective(name).scores(Targets(y, WEIGHTS), means)["deviance"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["squared", "poisson", "tweedie", "gamma"])
def test_an_exposure_and_an_offset_move_into_the_targets_exactly(name):
    y, exposure, offset, scores = np.random.default_rng(0).uniform(0.5, 2, (4, 300))
    objective, targets = Objective(name), Targets(y, WEIGHTS, exposure, offset)
    learned = objective.to_learn(targets)
    assert learned.weights * objective.row_losses(
        learned.y, objective.outputs(scores[:, None])
    ) == pytest.approx(
        WEIGHTS * objective.row_losses(y, objective.outputs(scores[:, None], exposure, offset))
    )


@pytest.mark.parametrize("w", [None, WEIGHTS])
@pytest.mark.parametrize("draw", [regression, classification])
def test_standard_errors_match_the_spread_over_fresh_samples(draw, w):
    rng = np.random.default_rng(0)
    samples = [draw(rng) for _ in range(300)]
    spread = np.std([list(score(*s, w, 0.3).values()) for s in samples], axis=0)
    errors = [list(standard_errors(*s, w, threshold=0.3).values()) for s in samples[:30]]
    assert np.mean(errors, axis=0) == pytest.approx(spread, rel=0.12)


def test_copies_add_no_certainty():
    y, predictions = regression(np.random.default_rng(0))
    copies = np.tile(np.arange(len(y)), 4)
    copied = standard_errors(y[copies], predictions[copies], clusters=copies)
    assert copied == pytest.approx(standard_errors(y, predictions))


def test_undefined_scores_are_none_and_a_perfect_one_is_still_uncertain():
    y, p = np.zeros(20, dtype=int), np.tile([0.9, 0.1], (20, 1))
    assert score(y, p)["auc"] is None
    assert standard_errors(y, p)["accuracy"] > 0.03
    assert score(np.full(3, 0.1), np.zeros(3))["r2"] is None


@pytest.mark.parametrize(("count", "level"), [(9, 0.9), (40, 0.8), (5000, 0.95)])
def test_intervals_cover_their_level_on_average(count, level):
    rng = np.random.default_rng(0)
    # A uniform error's chance of being within a width is that width.
    widths = [ErrorSizes.of(rng.uniform(-1, 1, count)).half_width(level) for _ in range(400)]
    assert np.mean(widths) == pytest.approx(level, abs=0.012)


@pytest.mark.parametrize(("level", "message"), [(0.99, "too few"), (90, "between 0 and 1")])
def test_an_impossible_interval_is_refused(level, message):
    with pytest.raises(InputError, match=message):
        ErrorSizes.of(np.arange(20.0)).half_width(level)
