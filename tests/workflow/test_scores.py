import numpy as np
import pytest
from sklearn import metrics

from clearfit import InputError
from clearfit.evaluation.intervals import ErrorSizes
from clearfit.evaluation.old_metrics import recalls, score, standard_errors


def regression(rng, rows=300):
    predictions = rng.normal(size=rows)
    return predictions + rng.normal(size=rows), predictions


def classification(rng, rows=300, classes=2):
    y = rng.integers(classes, size=rows)
    # Rounding makes ties.
    odds = np.exp((np.eye(classes)[y] + rng.normal(size=(rows, classes))).round())
    return y, odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_regression_scores_match_scikit_learn(unit):
    y, predictions = regression(np.random.default_rng(0))
    expected = {
        "rmse": unit * metrics.root_mean_squared_error(y, predictions),
        "mae": unit * metrics.mean_absolute_error(y, predictions),
        "r2": metrics.r2_score(y, predictions),
    }
    assert score("regression", unit * y, unit * predictions) == pytest.approx(
        expected, rel=1e-12, abs=0
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_scores_match_scikit_learn(classes):
    y, p = classification(np.random.default_rng(0), classes=classes)
    assert score("classification", y, p) == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p),
            "accuracy": metrics.accuracy_score(y, p.argmax(axis=1)),
            "auc": metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr"),
        }
    )
    expected = metrics.recall_score(y, p.argmax(axis=1), average=None)
    assert [share for share, _ in recalls(y, p)] == pytest.approx(expected)


@pytest.mark.parametrize("draw", [regression, classification])
def test_standard_errors_match_the_spread_over_fresh_samples(draw):
    rng, task = np.random.default_rng(0), draw.__name__
    samples = [draw(rng) for _ in range(300)]
    spread = np.std([list(score(task, *sample).values()) for sample in samples], axis=0)
    claimed = np.mean([list(standard_errors(task, *s).values()) for s in samples[:30]], axis=0)
    assert claimed == pytest.approx(spread, rel=0.12)


def test_copies_add_no_certainty():
    y, predictions = regression(np.random.default_rng(0))
    copies = np.tile(np.arange(len(y)), 4)
    copied = standard_errors("regression", y[copies], predictions[copies], copies)
    assert copied == pytest.approx(standard_errors("regression", y, predictions))


def test_undefined_scores_are_none_and_a_perfect_one_is_still_uncertain():
    y, p = np.zeros(20, dtype=int), np.tile([0.9, 0.1], (20, 1))
    assert score("classification", y, p)["auc"] is None
    assert standard_errors("classification", y, p)["accuracy"] > 0.03
    assert score("regression", np.full(3, 0.1), np.zeros(3))["r2"] is None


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
