"""clearfit's estimators, alone or at the end of a pipeline, and its networks, as ONNX graphs."""

from importlib.util import find_spec

import numpy as np
from sklearn.pipeline import Pipeline

from clearfit.errors import InputError
from clearfit.estimators.glm.regressors import DevianceRegressor
from clearfit.estimators.linear.base import LinearModel
from clearfit.estimators.linear.sgd import SGDClassifier
from clearfit.estimators.mlp.estimators import MLPClassifier, MLPRegressor
from clearfit.formats.onnx.graph import Graph, Tensor, side_by_side
from clearfit.formats.onnx.models import add_classes, add_numbers, class_shares, through_layers
from clearfit.maths.losses import IdentityLink, SquaredError
from clearfit.trace.network import Network


def add_estimator(graph: Graph, model: object) -> None:
    """Add the model's inputs and outputs. Those of other libraries have links of their own."""
    last, steps = model, []
    while isinstance(last, Pipeline):
        steps += [step for _, step in last.steps[:-1] if step not in (None, "passthrough")]
        last = last.steps[-1][1]

    def features(width: int) -> Tensor:
        if not steps:
            return graph.input("X", np.float64, width)
        if find_spec("skl2onnx") is None:
            raise InputError("Exporting a pipeline needs skl2onnx: pip install skl2onnx")
        from clearfit.formats.onnx.pipelines import transformed

        return transformed(graph, steps)

    if isinstance(last, LinearModel) and hasattr(last, "coef_"):
        _add_linear(last, features(np.shape(last.coef_)[-1]))
    elif isinstance(last, MLPRegressor | MLPClassifier) and last.__sklearn_is_fitted__():
        _add_mlp(last, features(last.layers_.sizes[0]))
    elif isinstance(last, Network):
        layers = last.layers()
        add_numbers(through_layers(features(layers.sizes[0]), layers), layers.sizes[-1:])
    else:
        library = type(last).__module__.partition(".")[0]
        raise InputError(
            f"This {type(last).__name__} from {library} is not a fitted clearfit model."
            + (" skl2onnx exports scikit-learn's own." if library == "sklearn" else "")
        )


def _add_linear(model: LinearModel, X: Tensor) -> None:
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    rows = np.atleast_2d(coef)
    scores = X @ rows.T + model.intercept_
    if not hasattr(model, "classes_"):
        loss = model.loss_function() if isinstance(model, DevianceRegressor) else SquaredError()
        is_plain = isinstance(loss, SquaredError | IdentityLink)
        add_numbers(scores if is_plain else scores.op("Exp"), coef.shape[:-1])
        return
    shares = class_shares(scores, len(rows)) if hasattr(model, "predict_proba") else None
    if shares and isinstance(model, SGDClassifier):
        huber = model.loss == "modified_huber"
        own = (scores.clip(-1, 1) + 1) / 2 if huber else scores.op("Sigmoid")
        shares = _against_the_rest(own, len(rows))
    add_classes(model.classes_, scores * [0, 1] if len(rows) == 1 else scores, shares)


def _add_mlp(model: MLPRegressor | MLPClassifier, X: Tensor) -> None:
    layers = model.layers_
    outputs, count = through_layers(X, layers), layers.sizes[-1]
    if isinstance(model, MLPRegressor):
        numbers = outputs / model.target_scale_ + model.target_centre_
        add_numbers(numbers, (count,) if count > 1 else ())
    elif model._is_multilabel:
        X.graph.output("prediction", (outputs > 0.5).cast(np.int64), count)
        X.graph.output("probabilities", outputs, count)
    else:
        is_softmax = layers.activations[-1] == "softmax"
        shares = outputs if is_softmax else _against_the_rest(outputs, count)
        add_classes(model.classes_, shares, shares)


def _against_the_rest(own: Tensor, count: int) -> Tensor:
    """Class probabilities from each class's own, or from the second's alone."""
    if count == 1:
        return side_by_side([own.like(1) - own, own])
    # A row of zeros gives equal shares.
    own += np.finfo(np.float64).tiny
    return own / own.row_sums()
