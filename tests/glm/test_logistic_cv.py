import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_wine, make_classification
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clearfit import InputError, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("error")


def table(n_classes=2):
    return make_classification(240, 12, n_informative=4, n_classes=n_classes, random_state=0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False},
        {"scoring": "accuracy", "class_weight": {0: 3}},
        {"fit_intercept": False},
    ],
)
def test_matches_scikit_learn(n_classes, options):
    X, y = table(n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shared = {"Cs": [1.0, 0.01, 0.1], "cv": 3, "scoring": "neg_log_loss", "tol": 1e-9} | options
    ours = LogisticRegressionCV(**shared).fit(X, y, weight)
    theirs = linear_model.LogisticRegressionCV(
        l1_ratios=(0,), use_legacy_attributes=False, solver="newton-cholesky", **shared
    ).fit(X, y, weight)
    for name in ("C_", "Cs_", "l1_ratio_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True
        )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("ratios", [(0,), (1,), (0.2, 0.9)])
def test_the_grid_follows_the_units(ratios):
    X, y = table()
    fits = [LogisticRegressionCV(l1_ratios=ratios).fit(X * unit, y) for unit in (1, 1e-3, 1e3)]
    for model in fits:
        assert model.Cs_[0] < model.C_ < model.Cs_[-1]
        assert model.scores_.shape == (5, len(ratios), 10)
        assert model.scores_.mean(axis=0).max() == pytest.approx(
            fits[0].scores_.mean(axis=0).max(), rel=0.05
        )


def test_the_grid_moves_on_from_its_edge():
    rng = np.random.default_rng(0)
    common, y = rng.normal(size=300), rng.integers(0, 2, 300)
    X = np.c_[common, common + 1e-2 * (y + 0.5 * rng.normal(size=300))]
    model = LogisticRegressionCV().fit(X, y)
    assert model.score(X, y) > 0.8
    assert 1000 < model.C_ < model.Cs_[-1]


def test_one_standard_error_rule():
    X, y = table()
    best, lean = (LogisticRegressionCV(Cs=25, rule=rule).fit(X, y) for rule in ("best", "1se"))
    means, errors = best.scores_[:, 0].mean(axis=0), best.scores_[:, 0].std(axis=0, ddof=1) / 5**0.5
    assert lean.C_ == best.Cs_[means >= means.max() - errors[means.argmax()]].min() < best.C_


def test_standardising_happens_inside_each_fold():
    X, y = load_wine(return_X_y=True)
    cv = {"cv": GroupKFold(3)}
    groups = np.arange(len(y)) % 7
    ours = LogisticRegressionCV(Cs=[0.1], standardize=True, **cv)
    ours.fit(sparse.csr_array(X), y, groups=groups)
    pipeline = make_pipeline(StandardScaler(), linear_model.LogisticRegression(C=0.1, tol=1e-9))
    theirs = cross_val_score(pipeline, X, y, groups=groups, scoring="neg_log_loss", **cv)
    np.testing.assert_allclose(ours.scores_.ravel(), theirs, rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"Cs": [0]}, {"l1_ratios": [2]}, {"scoring": "x"}, {"use_legacy_attributes": True}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        LogisticRegressionCV(**options).fit(*table())


def test_a_score_of_nan_does_not_choose_the_first_C():
    X, y = table()
    y[:80] = 0
    with pytest.warns(match="Only one class"), pytest.raises(InputError, match="NaN in fold 1"):
        LogisticRegressionCV(Cs=2, cv=KFold(3), scoring="roc_auc").fit(X, y)


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
@pytest.mark.parametrize("scoring", ["f1", "recall", "neg_brier_score", "d2_log_loss_score"])
def test_scorers_take_the_second_class_as_positive(labels, scoring):
    X, y = make_classification(240, 6, weights=[0.85], flip_y=0.2, random_state=0)
    shared = {"Cs": [0.1, 1.0], "cv": 3, "scoring": scoring, "tol": 1e-9}
    plain = linear_model.LogisticRegressionCV(
        l1_ratios=(0,), use_legacy_attributes=False, solver="newton-cholesky", **shared
    ).fit(X, y)
    ours = LogisticRegressionCV(**shared).fit(X, np.array(labels)[y])
    np.testing.assert_allclose(ours.scores_, plain.scores_, atol=1e-6)
    # `score` is scikit-learn's, which takes 1 as positive. Without a 1, it takes the second class.
    named = np.array(labels)[y]
    expected = plain.fit(X, named).score(X, named) if 1 in labels else plain.score(X, y)
    assert ours.score(X, named) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", ["auto", "neg_brier_score", "d2_brier_score"])
def test_folds_may_lack_a_class(n_classes, scoring):
    X, y = table(n_classes)
    y[:70] = y[-50:] = 0
    y[-1] = 1
    model = LogisticRegressionCV(cv=TimeSeriesSplit(4), scoring=scoring).fit(X, y)
    assert model.converged_
    assert np.isfinite(model.scores_).all()


def test_no_scoring_is_the_log_loss():
    X, y = table()
    y[0] = 2
    with pytest.warns(match="least populated class"):
        fits = [LogisticRegressionCV(scoring=name).fit(X, y) for name in (None, "neg_log_loss")]
    assert fits[0].C_ == fits[1].C_
