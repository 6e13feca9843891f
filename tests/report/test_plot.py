from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn import linear_model, metrics, neural_network
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import clearfit
from clearfit import plot
from clearfit.diagnosis.comparison import Comparison, ModelScore
from tests.report import awkward

X, y = load_diabetes(return_X_y=True, as_frame=True)
FLOWERS, SPECIES = load_iris(return_X_y=True)


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn_texts(ax):
    ax.figure.savefig(BytesIO(), format="svg")
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("classes", "functions"),
    [
        (0, "predictions residuals residual_histogram penalty_choice regularization_path"),
        (2, "calibration coefficients importance loss_curve"),
        (3, "confusion_matrix recall mistakes coefficients"),
    ],
)
def test_every_plot_of_a_table_model_keeps_names_as_text(classes, functions):
    table = awkward.awkward_table(classes)
    model = clearfit.fit(table, awkward.TARGET, model="ridge")
    functions = functions.split()
    axes = Figure().subplots(len(functions) + 3)
    for name, ax in zip(functions, axes, strict=False):
        assert getattr(plot, name)(model, ax=ax) is ax
    plot.effect(model, awkward.CATEGORY, ax=axes[-3])
    plot.effect(model, awkward.NUMBERS[0], table, ax=axes[-2])
    plot.decision_boundary(model, table, columns=awkward.NUMBERS[1:], ax=axes[-1])
    # Read as formulas, these names would make the drawing fail.
    texts = drawn_texts(axes[0])
    for name in *awkward.NUMBERS, *awkward.LEVELS[:2], *awkward.CLASSES[:classes]:
        assert name in texts


@pytest.mark.parametrize("library", [clearfit, linear_model])
def test_bars_are_the_coefficients(library, ax):
    model = library.Ridge().fit(X, y)
    plot.coefficients(model, ax=ax)
    bars = dict(zip(row_names(ax), (bar.get_width() for bar in ax.patches), strict=True))
    assert bars == pytest.approx(dict(zip(X.columns, model.coef_, strict=True)))


@pytest.mark.parametrize(
    ("library", "name", "options"),
    [
        (clearfit, "RidgeCV", {}),
        (clearfit, "LassoCV", {}),
        (clearfit, "ElasticNetCV", {"l1_ratio": [0.5, 0.9]}),
        (linear_model, "LassoCV", {}),
    ],
)
def test_the_chosen_penalty_is_marked_at_the_lowest_error(library, name, options, ax):
    model = getattr(library, name)(**options).fit(X, y)
    curve, rule = plot.penalty_choice(model, ax=ax).lines
    assert rule.get_xdata()[0] == model.alpha_ == curve.get_xdata()[curve.get_ydata().argmin()]


def test_the_chosen_c_is_marked_at_the_best_score(ax):
    model = clearfit.LogisticRegressionCV().fit(X, y > 140)
    curve, rule = plot.penalty_choice(model, ax=ax).lines
    assert rule.get_xdata()[0] == pytest.approx(curve.get_xdata()[curve.get_ydata().argmax()])


def test_a_path_follows_scikit_learns_lasso(ax):
    plot.regularization_path(clearfit.LassoCV().fit(X, y), X, y, ax=ax)
    leading = X.columns.get_loc(ax.get_legend().get_texts()[0].get_text())
    alphas, weights = ax.lines[4].get_data()
    oracle = [linear_model.Lasso(alpha, tol=1e-9).fit(X, y).coef_[leading] for alpha in alphas[12:]]
    np.testing.assert_allclose(weights[12:], oracle, atol=0.5)


def test_a_confusion_matrix_shows_the_counts(ax):
    model = linear_model.Perceptron().fit(FLOWERS, SPECIES)
    plot.confusion_matrix(model, FLOWERS, SPECIES, ax=ax)
    counts = metrics.confusion_matrix(SPECIES, model.predict(FLOWERS))
    assert [int(text.get_text()) for text in ax.texts] == counts.ravel().tolist()


def test_the_boundary_lies_where_the_score_is_zero(ax):
    petals, kinds = FLOWERS[50:, 2:], SPECIES[50:]
    model = linear_model.LogisticRegression().fit(petals, kinds)
    plot.decision_boundary(model, petals, kinds, ax=ax)
    line = next(each for each in ax.collections if getattr(each, "filled", None) is False)
    np.testing.assert_allclose(model.decision_function(line.get_paths()[0].vertices), 0, atol=1e-3)


def test_a_pipeline_is_measured_by_its_original_columns(ax):
    frame = X[["bmi", "s2"]].assign(band=pd.Series(np.where(y > 150, "high", "low")))
    encode = make_column_transformer((OneHotEncoder(), ["band"]), remainder=StandardScaler())
    model = make_pipeline(encode, linear_model.Ridge()).fit(frame, y)
    assert row_names(plot.importance(model, frame, y, ax=ax)) == ["band", "bmi", "s2"]
    assert row_names(plot.effect(model, "band", frame, ax=Figure().subplots())) == ["high", "low"]
    assert "onehotencoder__band_low" in row_names(plot.coefficients(model, frame, ax=ax))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("library", [clearfit, neural_network])
def test_a_networks_loss_and_layers(library, ax):
    model = library.MLPClassifier((8, 8), max_iter=9, random_state=0).fit(FLOWERS, SPECIES)
    np.testing.assert_allclose(
        plot.loss_curve(model, ax=ax).lines[0].get_ydata(), model.loss_curve_
    )
    layers = plot.layer_health(model, FLOWERS, SPECIES, ax=Figure().subplots())
    assert row_names(layers) == ["hidden 1", "hidden 2", "output"]


def test_curves_and_a_comparison(ax):
    curve = clearfit.validation_curve(linear_model.Ridge(), X, y, "penalty", [0.01, 1, 100])
    scores = [ModelScore(name, 1.0, 0.1, [1.0], 0.1, 3, True) for name in ("$a_^$", "b")]
    result = Comparison("regression", "y", "RMSE", scores, [], curves={"penalty": curve})
    validation = plot.validation_curve(result, ax=ax).lines[-1]
    np.testing.assert_allclose(validation.get_ydata(), curve.validation.mean(axis=1))
    assert "$a_^$" in drawn_texts(plot.comparison(result, ax=Figure().subplots()))
    sized = plot.learning_curve(linear_model.Ridge(), X, y, sizes=[50, 200], ax=Figure().subplots())
    assert sized.lines[-1].get_xdata().tolist() == [50, 200]


def test_mistakes_in_calling_are_named(house_model, ax):
    ridge = linear_model.Ridge().fit(X, y)
    for call, message in [
        (lambda: plot.importance(ridge, ax=ax), "pass X and y"),
        (lambda: plot.effect(ridge, "BMI ", X, ax=ax), "no column 'BMI '"),
        (lambda: plot.decision_boundary(ridge, X, y, ax=ax), "two columns"),
        (lambda: plot.confusion_matrix(ridge, X, y, ax=ax), "plot its residuals"),
        (lambda: plot.penalty_choice(ridge, ax=ax), "validation_curve"),
        (lambda: plot.calibration(house_model, ax=ax), "has no calibration"),
        (lambda: plot.residuals(house_model, X, y, ax=ax), "own test rows"),
        (lambda: plot.residuals(ridge, X, y.where(y > 50), ax=ax), "NaN"),
        (lambda: plot.effect(house_model, "area", "houses.csv", ax=ax), "Polars frame"),
        (lambda: plot.decision_boundary(house_model, X, ax=ax), "X lacks 'area'"),
        (lambda: plot.learning_curve(house_model, X, y, ax=ax), "clearfit.compare"),
    ]:
        with pytest.raises(clearfit.InputError, match=message):
            call()
    with pytest.raises(NotFittedError):
        plot.coefficients(linear_model.Ridge(), ax=ax)


def test_a_step_that_is_switched_off_keeps_the_names(ax):
    model = make_pipeline(StandardScaler(), "passthrough", linear_model.Ridge()).fit(X, y)
    assert set(row_names(plot.coefficients(model, X, ax=ax))) == set(X.columns)


@pytest.mark.parametrize("function", [plot.importance, plot.residuals])
def test_a_dask_frame_is_plotted_like_the_same_rows_in_pandas(function):
    dataframe = pytest.importorskip("dask.dataframe")
    model, parts = linear_model.Ridge().fit(X, y), dataframe.from_pandas(X.assign(target=y), 3)
    drawn = function(model, parts[list(X)], parts["target"], ax=Figure().subplots())
    assert drawn_texts(drawn) == drawn_texts(function(model, X, y, ax=Figure().subplots()))


def test_a_curves_band_is_the_spread_that_its_table_prints(ax):
    curve = clearfit.validation_curve(linear_model.Ridge(), X, y, "penalty", [0.01, 1], cv=2)
    band = plot.validation_curve(curve, ax=ax).collections[-1].get_paths()[0].vertices
    top = curve.validation.mean(axis=1) + curve.validation.std(axis=1, ddof=1)
    assert band[:, 1].max() == pytest.approx(top.max())


def test_a_tables_boundary_leaves_out_rows_with_no_target(ax):
    table = X[["bmi", "s5"]].assign(level=np.where(y > 140, "high", "low"))
    table.loc[:9, "level"] = None
    plot.decision_boundary(clearfit.fit(table, "level", model="logistic"), table, ax=ax)
    dots = [each for each in ax.collections if each.get_zorder() == 3]
    assert sum(len(each.get_offsets()) for each in dots) == len(table) - 10


def test_a_tables_frame_may_have_padded_or_numbered_columns(ax):
    table = pd.DataFrame({" bmi": X["bmi"], 7: X["s5"], "target": y})
    model = clearfit.fit(table, "target", model="ridge")
    assert plot.decision_boundary(model, table, ax=ax).get_xlabel() == "bmi"
    assert plot.effect(model, "7", table, ax=Figure().subplots()).get_title() == "7"


def test_a_tables_frame_is_named_as_the_reader_names_it(ax):
    table = pd.DataFrame({"body  mass": X["bmi"], "s5": X["s5"], "target": y})
    model = clearfit.fit(table, "target", model="ridge")
    assert plot.decision_boundary(model, table, ax=ax).get_xlabel() == "body mass"
