"""What to do about each finding, in the options of the estimator that was fitted."""

from collections.abc import Collection
from typing import Any

from clearfit.diagnosis import traits
from clearfit.diagnosis.study import Study, listed

_SCALER = "put sklearn.preprocessing.StandardScaler before the model"


class Remedies:
    """Advice for an estimator. A table fit overrides it with the command's own options."""

    # Columns that the user has declared to be no leak.
    kept: Collection[Any] = ()
    # False where test rows are meant to differ: later in time, or from other groups.
    split_is_exchangeable = True
    scales_itself = False
    reports_importances = False

    def __init__(self, study: Study) -> None:
        self.study, self.model = study, study.model
        self.network = "MLPClassifier" if study.classifies else "MLPRegressor"
        self.tuned = "LogisticRegressionCV" if study.classifies else "RidgeCV"

    def _use(self, options: str) -> str:
        """Name options that only clearfit's version of the estimator has."""
        if traits.is_ours(self.model):
            return f"set {options}"
        return f"use clearfit.{type(self.model).__name__} with {options}"

    def is_tuned(self) -> bool:
        """Whether validation chose the penalty, or the time to stop."""
        stopped = traits.is_network(self.model) and self.model.early_stopping
        return stopped or traits.is_cross_validated(self.model)

    def label(self, label: Any) -> Any:
        """The user's name for one of the model's classes."""
        return label

    def leak(self, names: list[Any]) -> str:
        return f"Drop {listed(names)} from X and fit again, unless known before the target is."

    def repeated_rows(self) -> str:
        return "Split again so that no row is on both sides; clearfit.fit does that by itself."

    def uneven_split(self) -> str:
        return (
            "Shuffle the rows before splitting, and prepare both sides in the same way; "
            "clearfit.fit does that by itself."
        )

    def overfitting(self) -> str:
        if traits.is_network(self.model):
            alpha = max(10 * self.model.alpha, 10.0)
            stop = "" if self.model.early_stopping else "set early_stopping=True, "
            return _sentence(
                f"{stop}raise alpha (to {alpha:g}, say) or shrink hidden_layer_sizes. "
                "More rows help too"
            )
        if traits.is_cross_validated(self.model):
            rule = self._use('rule="1se"')
            return _sentence(f"{rule} for a stronger penalty, use fewer columns or get more rows")
        sparse = "l1_ratios=[1]" if self.study.classifies else "LassoCV"
        return (
            f"Let clearfit.{self.tuned} choose a stronger penalty ({sparse} if few columns "
            "matter), use fewer columns or get more rows."
        )

    def underfitting(self, kind: str) -> str:
        """`kind` is what the better model needed: "linear", "products" or "curves"."""
        if traits.is_network(self.model):
            return (
                'Use larger hidden_layer_sizes, such as (128, 128), with activation="relu", '
                "learning_rate_init=0.003, alpha=0.0001 and max_iter=1000."
            )
        if kind == "linear":
            return f"Weaken the penalty, or let clearfit.{self.tuned} choose it."
        products = ", or add squares and products with clearfit.fit(..., degree=2)"
        return f"Fit clearfit.{self.network}{products if kind == 'products' else ''}."

    def collinearity(self, redundant: list[Any]) -> str:
        return (
            f"Drop {listed(redundant, 20)} from X before reading the weights. For prediction "
            f"alone, the penalty of clearfit.{self.tuned} is enough."
        )

    def separation(self) -> str:
        return 'Keep a penalty (C=1 with penalty="l2"), or let LogisticRegressionCV choose C.'

    def imbalance(self, label: Any) -> str:
        option = 'class_weight="balanced"'
        action = f"set {option}" if hasattr(self.model, "class_weight") else self._use(option)
        return _sentence(f"{action}, and judge by recall or AUC, not by accuracy")

    def unscaled(self) -> str:
        model = self.model
        if traits.is_a(model, "LinearRegression"):
            return "Use clearfit.LinearRegression, whose answer does not depend on the units."
        if traits.is_a(model, "LMSRegressor", "Perceptron"):
            return _sentence(_SCALER)
        option = "standardize=True"
        if traits.is_stochastic(model) and traits.steps_in_raw_units(model):
            option = 'learning_rate="auto"'
        return _sentence(f"{self._use(option)}, or {_SCALER}")

    def not_converged(self, iterations: int) -> str:
        if traits.is_a(self.model, "Perceptron"):
            return (
                "Use clearfit.LogisticRegression, or raise max_iter if the classes are separable."
            )
        return f"Raise max_iter (to {max(10 * iterations, 1000)}, say)."

    def layers(self, code: str) -> str:
        start = self._use('standardize=True, init="glorot"')
        leaky = self._use('activation="leaky_relu"')
        rate = (
            f"learning_rate_init={min(getattr(self.model, 'learning_rate_init', 1) / 10, 1e-3):g}"
        )
        return _sentence(
            {
                "vanishing_gradients": 'set activation="relu" and use fewer hidden_layer_sizes',
                "exploding_gradients": f'{start}, solver="adam" and {rate}',
                "dead_units": f"{leaky}, or set {rate}",
                "saturated_units": f'{start} and {rate}, or set activation="relu"',
            }[code]
        )


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
