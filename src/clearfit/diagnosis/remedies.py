"""What to do about each fault of an estimator, and how to carry it out.

A change holds parameters. With the key "estimator" they are those of a new clearfit estimator of
that name, and "drop" lists columns to leave out. The advice is written from the change itself.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.validation import has_fit_parameter

import clearfit
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.classes import BALANCED_ERROR, balanced_mistakes
from clearfit.diagnosis.display import listed
from clearfit.diagnosis.records import Change, Name
from clearfit.diagnosis.study import Study, draw, weighted_losses
from clearfit.diagnosis.trials import TRIAL_ROWS, WIDEST_NETWORK, Remedy, Symptom, Trials
from clearfit.errors import DivergenceError
from clearfit.evaluation.rows import sample_positions

# Small enough to try in a fraction of a second, and it needs no tuning to beat a linear model.
_NETWORK: Change = {"hidden_layer_sizes": (64, 64), "learning_rate_init": 0.01}
# With more features, a search for the penalty takes seconds, so single values are tried.
_WIDEST_SEARCH = 300
_FEWEST_TEST_ROWS = 20


class Clinic:
    """Advice for an estimator, and trials of it on the prepared rows of a study.

    The trials are judged on the test rows or, without those, on a quarter of the training rows.
    """

    def __init__(self, adapted: Adapted, study: Study, class_weights: np.ndarray | None) -> None:
        self.adapted, self.study, self.class_weights = adapted, study, class_weights
        objective, train, test = study.objective, study.train, study.test
        self.fitted = np.arange(len(train))
        if test is not None and len(test) >= _FEWEST_TEST_ROWS:
            self.held_X, self.held = test.X, test.targets
        else:
            held = sample_positions(len(train), max(len(train) // 4, 1), seed=0)
            self.held_X, self.held = train.X[held], train.targets.take(held)
            self.fitted = np.delete(self.fitted, held)
        drawn, self.targets = draw(objective, train.targets.take(self.fitted), TRIAL_ROWS)
        self.fitted = self.fitted[drawn]
        self.trials = Trials(self._losses, objective.error_name, objective.error)

    def advise(self, symptom: Symptom) -> Iterator[Remedy]:
        match symptom.code:
            case "leakage":
                yield Remedy(f"Unless so, fit again without {listed(symptom.columns)}.")
            case "suspicious_split" if symptom.cause == "copies":
                yield Remedy("Split again so that no row is on both sides, as clearfit.fit does.")
            case "suspicious_split":
                yield Remedy("Shuffle the rows before splitting, and prepare both sides alike.")
            case "collinearity":
                if all(map(self._is_input, symptom.culprits)):
                    advice = (
                        f"Drop {listed(symptom.culprits, 20)} from X before reading the weights."
                    )
                    yield Remedy(advice, {"drop": list(symptom.culprits)}, cosmetic=True)
                yield Remedy("Keep these columns, and read their weights as a group.")
            case "imbalance":
                trials = Trials(self._balanced_mistakes, BALANCED_ERROR)
                yield self._remedy(self._set(class_weight="balanced"))._replace(trials=trials)
                yield Remedy("Judge the model by recall and AUC, not by accuracy.")
            case "separation":
                yield self._remedy({"estimator": "LogisticRegression", "C": 1.0})
                yield Remedy("Read nothing into the sizes of these weights.")
            case "not_converged":
                change = self._set(max_iter=max(10 * self.study.traits.stopping.steps, 1000))
                # A linear model has one optimum, which is worth reaching for its own sake.
                yield self._remedy(change)._replace(cosmetic=self.study.traits.linear)
            case _ if self.adapted.is_network:
                yield from map(self._remedy, self._network_changes(symptom.code))
            case _:
                yield from map(self._remedy, self._linear_changes(symptom))

    def _network_changes(self, code: str) -> list[Change]:
        settings, set_ = self.adapted.settings, self._set
        rate, low_rate = (
            {"learning_rate_init": min(settings["learning_rate_init"] / 10, most)}
            for most in (1e-2, 1e-3)
        )
        start = {"standardize": True, "init": "glorot"}
        larger = {
            **_NETWORK,
            "activation": "relu",
            "alpha": 1e-4,
            "solver": "adam",
            "max_iter": 200,
        }
        return {
            "overfitting": [
                set_(early_stopping=True),
                set_(alpha=max(10 * settings["alpha"], 10.0)),
            ],
            "underfitting": [set_(**larger, early_stopping=True)],
            "unscaled_features": [set_(standardize=True)],
            "vanishing_gradients": [set_(activation="relu", **_NETWORK)],
            "exploding_gradients": [set_(**start, solver="adam", learning_rate_init=1e-3)],
            "dead_units": [set_(**rate), set_(activation="leaky_relu", **low_rate)],
            "saturated_units": [set_(**start, **rate), set_(activation="relu", **low_rate)],
        }[code]

    def _linear_changes(self, symptom: Symptom) -> Iterator[Change]:
        objective, traits = self.study.objective, self.study.traits
        width, is_given = self.study.train.X.shape[1], traits.penalty.strength and not traits.tuned
        tuned: Change = {"estimator": "LogisticRegressionCV" if objective.classifies else "RidgeCV"}
        if symptom.code == "unscaled_features":
            if traits.stochastic and "learning_rate" in self.adapted.settings:
                yield self._set(learning_rate="auto")
            yield self._set(standardize=True) if traits.penalty.strength else self._ours({})
        elif symptom.code == "underfitting" and symptom.cause != "linear":
            if width <= WIDEST_NETWORK:
                name = (
                    "MLPClassifier" if hasattr(self.adapted.model, "classes_") else "MLPRegressor"
                )
                loss = {"loss": "poisson"} if objective.log_link else {}
                yield {"estimator": name, **_NETWORK, **loss, "early_stopping": True}
        elif objective.log_link or (is_given and width > _WIDEST_SEARCH):
            name, strength = traits.penalty.parameter, traits.penalty.strength or 0.01
            for factor in (0.01,) if symptom.code == "underfitting" else (10, 100):
                value = 1 / (factor * strength) if name == "C" else factor * strength
                yield self._set(**{name: float(f"{value:.2g}")})
        else:
            yield self._set(rule="1se") if traits.tuned else tuned
            if symptom.code == "overfitting" and width <= _WIDEST_SEARCH:
                lasso: Change = {"estimator": "LassoCV"}
                yield tuned | {"l1_ratios": [1]} if objective.classifies else lasso

    def _set(self, **parameters: object) -> Change:
        """These parameters, for clearfit's namesake if the estimator does not take them."""
        known = self.adapted.estimator.get_params(deep=False)
        only_ours = any(value in ("auto", "leaky_relu") for value in parameters.values())
        if self.adapted.is_ours or (parameters.keys() <= known.keys() and not only_ours):
            return parameters
        return self._ours(parameters)

    def _ours(self, parameters: Change) -> Change:
        """clearfit's namesake, with these parameters and those that the user had set."""
        estimator, name = self.adapted.estimator, self.adapted.kind.name
        if not name:
            return parameters
        shared = getattr(clearfit, name)().get_params()
        defaults = type(estimator)().get_params(deep=False)
        given = {
            key: value
            for key, value in estimator.get_params(deep=False).items()
            if key in shared and repr(value) != repr(defaults[key])
        }
        return {"estimator": name, **given, **parameters}

    @staticmethod
    def _remedy(change: Change) -> Remedy:
        parameters = ", ".join(
            f'{key}="{value}"' if isinstance(value, str) else f"{key}={value!r}"
            for key, value in change.items()
            if key != "estimator"
        )
        if "estimator" in change:
            return Remedy(f"Use clearfit.{change['estimator']}({parameters}).", change)
        return Remedy(f"Set {parameters}.", change)

    def _is_input(self, name: Name) -> bool:
        """Whether a feature is a column of X, and not one that a pipeline has made."""
        if self.adapted.preparation is None:
            return True
        if isinstance(name, int):
            return self.adapted.feature_names is not None
        return name.rpartition("__")[2] in getattr(self.adapted.model, "feature_names_in_", ())

    def _losses(self, change: Change) -> np.ndarray | None:
        outputs = self._outputs(change)
        return (
            None if outputs is None else weighted_losses(self.study.objective, self.held, outputs)
        )

    def _balanced_mistakes(self, change: Change) -> np.ndarray | None:
        outputs = self._outputs(change)
        return None if outputs is None else balanced_mistakes(self.held, outputs.argmax(axis=1))

    def _outputs(self, change: Change) -> np.ndarray | None:
        """For the held-out rows, those of a copy with this change; None if it cannot be fitted."""
        study, test = self.study, self.study.test
        if not change and test is not None and len(self.fitted) == study.row_count:
            return test.outputs
        parameters = dict(change)
        X, held_X = study.train.X[self.fitted], self.held_X
        if isinstance(dropped := parameters.pop("drop", None), list):
            kept = [at for at in range(X.shape[1]) if study.feature_name(at) not in dropped]
            X, held_X = X[:, kept], held_X[:, kept]
        y, weights, exposure = self.targets.y, self.targets.weights, self.targets.exposure
        if self.class_weights is not None and weights is not None:
            # The copy applies the class weights itself.
            weights = weights / np.maximum(self.class_weights[y], np.finfo(np.float64).tiny)
        if exposure is not None:
            learned = study.objective.to_learn(self.targets)
            y, weights = learned.y, learned.weights
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                copy = self._copy(parameters)
                weighs = weights is not None and has_fit_parameter(copy, "sample_weight")
                labels = np.asarray(study.classes)[y] if study.classes else y
                copy.fit(X, labels, **({"sample_weight": weights} if weighs else {}))
                refitted = Adapted(copy, self.adapted.target_count)
                if refitted.classes != self.adapted.classes:
                    return None
                return refitted.outputs(held_X, self.held.exposure)
        except (ValueError, DivergenceError):
            return None

    def _copy(self, parameters: Change) -> BaseEstimator:
        name = parameters.pop("estimator", None)
        copy = getattr(clearfit, str(name))() if name else clone(self.adapted.estimator)
        copy.set_params(**parameters)
        if copy.get_params().get("random_state", 0) is None:
            copy.set_params(random_state=0)
        if calibration := self.adapted.calibration:
            return CalibratedClassifierCV(copy, method=calibration.method, cv=3)
        return copy
