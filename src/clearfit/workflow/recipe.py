"""The networks behind `model="mlp"`."""

import numpy as np

from clearfit.kernels.threads import map_parts
from clearfit.network.data import Data
from clearfit.workflow.job import Progress, sample_positions
from clearfit.workflow.predictors import Choice, Trained
from clearfit.workflow.recipe_inputs import learn_inputs
from clearfit.workflow.recipe_member import Plan, train_member
from clearfit.workflow.recipe_predictor import Member, NetworkPredictor
from clearfit.workflow.splits import Fold


def train_network(
    X: np.ndarray, y: np.ndarray, class_count: int, folds: list[Fold], seed: int, progress: Progress
) -> Trained:
    """Fit to encoded training rows, stopping early on the folds' validation rows.

    `y` holds numbers, or indices below `class_count`. A fold's fit rows may lack a rare class;
    its validation rows then lack it too.
    """
    progress("Training networks", 0.0)
    bins = min(16, 256 // X.shape[1]) if 8000 < len(X) < 200_000 else 1
    inputs = learn_inputs(X[sample_positions(len(X), 10_000, seed)], max(1, bins))
    predictor = NetworkPredictor(inputs, [], class_count)
    if not class_count:
        predictor.target_centre, predictor.target_scale = float(y.mean()), float(y.std()) or 1.0
    rows = Data(inputs.transform(X), predictor.network_targets(y))
    is_ramp = np.arange(inputs.width) >= X.shape[1]
    scaling = rows.X.mean(axis=0), np.where(is_ramp, 0.2, 1.0)
    plan = Plan()
    if len(X) > 8000:
        plan, folds = Plan((128,) * 3, max(2, min(32, 2_000_000 // len(X))), 256), folds[:2]

    def member(index: int) -> Member:
        fit, validation = map(rows.take, folds[index])
        network = train_member(
            plan, fit, validation, scaling, class_count, seed + index, lambda _: None
        )
        network.share = 1 / len(folds)
        return network

    predictor.networks = map_parts(member, range(len(folds)))
    validation = [
        predictor.finish(network.outputs(rows.X[fold.validation]))
        for network, fold in zip(predictor.networks, folds, strict=True)
    ]
    return Trained(
        predictor, Choice("mlp", f"the mean of {len(folds)} networks"), validation, predictor
    )
