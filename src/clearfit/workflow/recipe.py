"""The network behind `model="mlp"`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import clearfit
from clearfit.workflow.job import Progress
from clearfit.workflow.predictors import Choice, Trained
from clearfit.workflow.splits import Fold


@dataclass
class NetworkPredictor:
    """The mean of some networks. `class_count` is 0 for regression."""

    networks: list[Any]
    class_count: int

    def outputs(self, X: np.ndarray) -> np.ndarray:
        if not self.class_count:
            return np.mean([network.predict(X) for network in self.networks], axis=0)
        probabilities = np.zeros((len(X), self.class_count))
        for network in self.networks:
            probabilities[:, network.classes_] += network.predict_proba(X)
        return probabilities / len(self.networks)


def train_network(
    X: np.ndarray, y: np.ndarray, class_count: int, folds: list[Fold], seed: int, progress: Progress
) -> Trained:
    """Fit to encoded training rows, stopping early on the folds' validation rows.

    `y` holds numbers, or indices below `class_count`. A fold's fit rows may lack a rare class;
    its validation rows then lack it too.
    """
    progress("Training a network", 0.0)
    fit, validation = folds[0]
    kind = clearfit.MLPClassifier if class_count else clearfit.MLPRegressor
    network = kind(hidden_layer_sizes=(64, 64), early_stopping=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        network.fit(X[fit], y[fit], X_val=X[validation], y_val=y[validation])
    predictor = NetworkPredictor([network], class_count)
    choice = Choice("mlp", "a network with two hidden layers of 64 units")
    return Trained(predictor, choice, [predictor.outputs(X[validation])], network)
