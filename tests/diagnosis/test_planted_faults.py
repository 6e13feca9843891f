"""Each fault is planted and must be found; then its remedy is applied and must remove it."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import clearfit


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def linear_data(rng, rows=600, columns=5, noise=1.0):
    X = rng.normal(size=(rows, columns))
    return X, X @ np.linspace(1, 2, columns) + noise * rng.normal(size=rows)


def only(diagnosis, code):
    (finding,) = [finding for finding in diagnosis.findings if finding.code == code]
    assert any(character.isdigit() for character in finding.message)
    return finding


def test_overfitting(library, diagnosed, cured, rng):
    X = rng.normal(size=(400, 70))
    y = X[:, :3].sum(axis=1) + 0.7 * rng.normal(size=400)
    diagnosis = diagnosed(library.LinearRegression(), X, y, 0.25)
    assert diagnosis.case == "overfitting"
    assert "LassoCV" in only(diagnosis, "overfitting").remedy
    assert cured(library.LinearRegression(), X, y, "overfitting", 0.25).case == "learning"


def test_overfitting_is_found_though_a_few_errors_are_huge(library, diagnosed, rng):
    x = rng.uniform(-1, 1, (60, 1))
    y = np.sin(3 * x[:, 0]) + 0.3 * rng.normal(size=60)
    X = PolynomialFeatures(14, include_bias=False).fit_transform(x)
    assert "overfitting" in diagnosed(library.LinearRegression(), X, y, 1 / 3).codes


@pytest.mark.parametrize(
    "law", [lambda X: X[:, 0] ** 2, lambda X: X[:, 1] * X[:, 3], lambda X: np.sin(3 * X[:, 2])]
)
def test_underfitting_a_curve(library, cured, rng, law):
    X = rng.normal(size=(900, 4))
    y = law(X) + 0.3 * rng.normal(size=900)
    assert "underfitting" not in cured(library.Ridge(), X, y, "underfitting").codes


def test_underfitting_classes_without_test_rows(library):
    X, y = make_moons(500, noise=0.15, random_state=0)
    assert clearfit.diagnose(library.LogisticRegression().fit(X, y), X, y).codes == ["underfitting"]


def test_underfitting_by_too_strong_a_penalty(library, cured, rng):
    X, y = linear_data(rng)
    assert cured(library.Lasso(alpha=10), X, y, "underfitting").codes == []


def test_pure_noise_is_not_learning_and_no_model_is_promised_to_help(library, diagnosed, rng):
    diagnosis = diagnosed(library.Ridge(), rng.normal(size=(600, 5)), rng.normal(size=600))
    assert (diagnosis.case, diagnosis.codes) == ("not_learning", [])
    assert "no better than guessing" in diagnosis.verdict


@pytest.mark.parametrize("test_noise", [0.3, 4])
def test_test_rows_unlike_the_training_rows(library, diagnosed, rng, test_noise):
    X, y = linear_data(rng, 2000, noise=0)
    y += rng.normal(size=2000) * np.where(np.arange(2000) < 1400, 1, test_noise)
    diagnosis = diagnosed(library.Ridge(), X, y)
    assert diagnosis.case == "suspicious_split"
    assert "Shuffle" in only(diagnosis, "suspicious_split").remedy
    order = rng.permutation(2000)
    assert diagnosed(library.Ridge(), X[order], y[order]).codes == []


@pytest.mark.parametrize("rows", [600, 60_000])
def test_test_rows_copied_from_the_training_rows(library, rng, rows):
    X, y = linear_data(rng, rows)
    diagnosis = clearfit.diagnose(library.Ridge().fit(X, y), X, y, X[::3], y[::3])
    assert "copies" in only(diagnosis, "suspicious_split").message


def test_noisy_labels_on_the_training_side_only(library, diagnosed, rng):
    X, score = linear_data(rng, 800, noise=0)
    flipped = (rng.random(800) < 0.25) & (np.arange(800) < 560)
    assert (
        diagnosed(library.LogisticRegression(), X, (score > 0) ^ flipped).case == "suspicious_split"
    )


def test_rows_that_repeat_by_nature_are_no_suspect_split(library, diagnosed, rng):
    X = rng.integers(0, 2, (900, 4))
    y = X.sum(axis=1) + rng.integers(0, 3, 900)
    assert diagnosed(library.Ridge(), X, y).codes == []


LEAKS = {
    "copy": lambda y, noise: y,
    "rescaled with noise": lambda y, noise: 1000 * (y + 0.05 * y.std() * noise) + 7,
    "rounded": lambda y, noise: np.round(y),
    "exponential": lambda y, noise: np.exp(y / 3),
    "two parts": lambda y, noise: np.c_[5 * noise, y - 5 * noise],
    "two huge parts, rounded": lambda y, noise: np.c_[300 * noise, np.round(y + 300 * noise, 1)],
}


@pytest.mark.parametrize("kind", LEAKS)
def test_leak_into_a_number(library, diagnosed, rng, kind):
    X, y = linear_data(rng)
    leaky = np.c_[X, LEAKS[kind](y, rng.normal(size=len(y)))]
    finding = only(diagnosed(library.Ridge(), leaky, y), "leakage")
    assert finding.columns == list(range(5, leaky.shape[1]))
    assert diagnosed(library.Ridge(), np.delete(leaky, finding.columns, axis=1), y).codes == []


CLASS_LEAKS = {
    "relabelled": lambda y, rng: np.array([5.0, 1.0, 3.0])[y],
    "with noise": lambda y, rng: y + 0.05 * rng.normal(size=len(y)),
    "a few wrong": lambda y, rng: np.where(rng.random(len(y)) < 0.03, 0, y),
    "one-hot": lambda y, rng: np.eye(3)[y],
}


@pytest.mark.parametrize("kind", CLASS_LEAKS)
def test_leak_into_a_class(library, diagnosed, rng, kind):
    X, score = linear_data(rng)
    y = np.digitize(score, [-1.5, 1.5])
    leaky = np.c_[X, CLASS_LEAKS[kind](y, rng)]
    finding = only(diagnosed(library.LogisticRegression(), leaky, y), "leakage")
    assert finding.columns == list(range(5, leaky.shape[1]))


def test_precise_laws_and_separable_classes_are_no_leaks(library, diagnosed, rng):
    X = rng.normal(size=(600, 6))
    y = 2 * X[:, 0] - X[:, 1] + 0.05 * rng.normal(size=600)
    assert diagnosed(library.Ridge(), X, y).codes == []
    assert diagnosed(library.LogisticRegression(), X, X[:, 0] > 0).codes == []
    X, y = make_blobs(600, centers=[[-7, -6], [7, 6]], random_state=0)
    assert diagnosed(library.LogisticRegression(), X, y).codes == []


def test_collinear_groups(library, diagnosed, rng):
    X, y = linear_data(rng, columns=6)
    X = np.c_[X, X[:, 0] + 0.02 * rng.normal(size=600), X[:, 2] - X[:, 3]]
    findings = diagnosed(library.LinearRegression(), X, y).findings
    assert [(f.code, f.columns) for f in findings] == [
        ("collinearity", [2, 3, 7]),
        ("collinearity", [0, 6]),
    ]
    assert "a large weight there does not mean an important column" in findings[0].message
    assert "Drop column 7 " in findings[0].remedy
    assert "Drop column 6 " in findings[1].remedy
    assert diagnosed(library.LinearRegression(), X[:, :6], y).codes == []


def test_the_levels_of_a_category_are_not_collinear(library, diagnosed, rng):
    X, y = linear_data(rng)
    X = np.c_[X, np.eye(4)[rng.integers(0, 4, 600)], np.eye(2)[rng.integers(0, 2, 600)]]
    assert diagnosed(library.Ridge(), X, y).codes == []


@pytest.mark.parametrize("rows", [300, 7000])
def test_separation(library, diagnosed, rng, rows):
    X = rng.normal(size=(rows, 4))
    X[:, 2] += np.sign(X[:, 2]) / 2
    y = X[:, 2] > 0
    finding = only(diagnosed(library.LogisticRegression(C=np.inf), X, y), "separation")
    assert finding.columns == [2]
    # These classes are apart in new rows too, so a penalty would only raise the error.
    assert (finding.tried, "C=1" in finding.remedy) == (None, False)
    assert diagnosed(library.LogisticRegression(C=1), X, y).codes == []


def test_separation_by_chance(library, cured, rng):
    X = rng.normal(size=(400, 30))
    y = X[:, 0] + 0.5 * rng.logistic(size=400) > 0
    assert (
        "separation"
        not in cured(library.LogisticRegression(C=np.inf), X, y, "separation", 0.15).codes
    )


def test_imbalance(library, diagnosed, rng):
    X, score = linear_data(rng, 3000, noise=3)
    y = np.where(score > np.quantile(score, 0.96), "fraud", "fine")
    finding = only(diagnosed(library.LogisticRegression(), X, y), "imbalance")
    assert "'fraud'" in finding.message
    assert 'class_weight="balanced"' in finding.remedy
    model = library.LogisticRegression(class_weight="balanced")
    mended = diagnosed(model, X, y)
    assert (mended.case, mended.codes) == ("learning", [])
    missed = 1 - metrics.balanced_accuracy_score(y[2100:], model.predict(X[2100:]))
    assert missed == pytest.approx(finding.tried.after, abs=0.02)
    assert missed < finding.tried.before


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
def test_units_that_decide_the_penalty(library, diagnosed, cured, rng, name):
    X, y = linear_data(rng)
    X = X * [1, 1, 1e-3, 1, 1]
    finding = only(diagnosed(getattr(library, name)(alpha=0.05), X, y), "unscaled_features")
    assert finding.columns == [2]
    assert "standardize=True" in finding.remedy
    assert cured(getattr(library, name)(alpha=0.05), X, y, "unscaled_features").codes == []
    assert diagnosed(library.LinearRegression(), X, y).codes == []


def test_units_that_wreck_gradient_steps(diagnosed, cured, rng):
    X, y = linear_data(rng)
    X = X * [1, 1, 1, 1000, 1]
    finding = only(diagnosed(linear_model.SGDRegressor(random_state=0), X, y), "unscaled_features")
    assert finding.columns == [3]
    assert cured(linear_model.SGDRegressor(random_state=0), X, y, "unscaled_features").codes == []
    scaled = make_pipeline(StandardScaler(), linear_model.SGDRegressor(random_state=0))
    assert diagnosed(scaled, X, y).codes == []


def test_silently_wrong_answers_of_scikit_learn(cured, rng):
    X = np.c_[rng.normal(5e6, 2e6, 1000), rng.integers(0, 2, 1000)]
    y = 1e-6 * X[:, 0] + 10 * X[:, 1] + 0.5 * rng.normal(size=1000)
    assert cured(linear_model.LinearRegression(), X, y, "unscaled_features").codes == []
    X = np.c_[rng.uniform(1.6e9, 1.7e9, 1000), rng.normal(size=1000)]
    y = 2 * X[:, 1] + rng.logistic(size=1000) > 0
    assert cured(linear_model.LogisticRegression(), X, y, "unscaled_features").codes == []


@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier"])
def test_stopped_early(library, diagnosed, rng, name):
    X, score = linear_data(rng, noise=2)
    model = getattr(library, name)(max_iter=1, random_state=0)
    assert "max_iter=1000" in only(diagnosed(model, X, score > 0), "not_converged").remedy
    assert "not_converged" not in diagnosed(model.set_params(max_iter=1000), X, score > 0).codes


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_underfitting_a_product_among_many_idle_columns(diagnosed, rng, form):
    X = rng.normal(size=(1500, 4))
    y = X[:, 0] + 2 * X[:, 2] * X[:, 3] + rng.normal(size=1500)
    idle = rng.normal(size=(1500, 1200)) * (rng.random((1500, 1200)) < 0.01)
    assert "underfitting" in diagnosed(clearfit.Lasso(0.05), form(np.c_[X, idle]), y).codes


def test_a_column_whose_difference_from_its_twin_matters_is_not_dropped(diagnosed, rng):
    start, duration = rng.uniform(0, 1000, 600), rng.uniform(0, 10, 600)
    X, y = np.c_[start, start + duration], duration + 0.3 * rng.normal(size=600)
    finding = only(diagnosed(clearfit.LinearRegression(), X, y), "collinearity")
    assert (finding.tried, finding.change) == (None, {})
    assert finding.remedy.startswith("Keep")


def test_the_most_harmful_finding_comes_first(diagnosed, rng):
    X = rng.normal(size=(900, 3))
    y = X[:, 0] + 3 * X[:, 1] ** 2 + X[:, 2] + 0.3 * rng.normal(size=900)
    diagnosis = diagnosed(clearfit.Ridge(), X * [1, 1, 1e-3], y)
    assert diagnosis.codes == ["underfitting", "unscaled_features"]
    assert "Tried: RMSE went from" in str(diagnosis)


def test_an_amount_that_is_zero_for_one_class_is_a_leak(diagnosed, rng):
    X, score = linear_data(rng, noise=3)
    spent = (score > -2) * rng.lognormal(4, 1, 600) * (rng.random(600) > 0.02)
    leaky = np.c_[X, spent, spent / rng.uniform(1, 1.5, 600) + 1e-4 * rng.random(600)]
    assert only(diagnosed(clearfit.LogisticRegression(), leaky, score > -2), "leakage").columns == [
        5,
        6,
    ]
