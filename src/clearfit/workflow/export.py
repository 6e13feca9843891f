"""Export a table model or a fitted estimator as an ONNX graph."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto

from clearfit.errors import InputError
from clearfit.formats.onnx import models
from clearfit.formats.onnx.columns import encode_columns, read_columns
from clearfit.formats.onnx.graph import Graph, Tensor, side_by_side
from clearfit.learners.ensemble.predictor import NetworkPredictor
from clearfit.learners.predictors import LinearPredictor
from clearfit.workflow.table_model import TableModel


def to_onnx(model: Any) -> ModelProto:
    """A graph whose `prediction` and `probabilities` are what `predict` and `predict_proba` give.

    A table model's has one input for each column that it uses, and an estimator's has `X`.
    """
    graph, metadata = Graph(), {}
    if isinstance(model, TableModel):
        _add_table_model(graph, model)
        metadata["target"] = model.target
    elif hasattr(model, "coefs_"):
        _add_mlp(graph, model)
    elif hasattr(model, "coef_"):
        _add_linear(graph, model)
    elif hasattr(model, "activations"):
        _add_network(graph, model)
    else:
        raise InputError(f"This {type(model).__name__} is not a fitted clearfit model.")
    for key, attribute in (("classes", "classes_"), ("columns", "feature_names_in_")):
        if (values := getattr(model, attribute, None)) is not None:
            metadata[key] = json.dumps(values.tolist(), default=str)
    return graph.to_model(metadata)


def _add_table_model(graph: Graph, model: TableModel) -> None:
    encoder = model.encoder
    blocks = encode_columns(encoder, read_columns(graph, encoder.columns, model.schema))
    levels = blocks.lookups_dot(np.eye(encoder.width - encoder.dense_width))
    X = side_by_side([part for part in (blocks.dense, levels) if part])
    if isinstance(model.predictor, LinearPredictor):
        outputs = models.linear_outputs(X, model.predictor)
    else:
        assert isinstance(model.predictor, NetworkPredictor)
        outputs = models.recipe_outputs(X, model.predictor)
    if model.classes_ is None:
        _add_numbers(graph, models.in_target_units(outputs, model.scale), ())
    else:
        _add_classes(graph, model.classes_, outputs, outputs)


def _add_linear(graph: Graph, model: Any) -> None:
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    rows = np.atleast_2d(coef)
    scores = graph.input("X", np.float64, rows.shape[1]) @ rows.T + model.intercept_
    if not hasattr(model, "classes_"):
        _add_numbers(graph, scores, coef.shape[:-1])
        return
    shares = None
    if hasattr(model, "loss") and hasattr(model, "predict_proba"):
        huber = model.loss == "modified_huber"
        own = (scores.op("Clip", -1, 1) + 1) / 2 if huber else scores.op("Sigmoid")
        shares = _against_the_rest(own, len(rows))
    elif hasattr(model, "predict_proba"):
        shares = models.class_shares(scores, len(rows))
    _add_classes(graph, model.classes_, scores * [0, 1] if len(rows) == 1 else scores, shares)


def _add_mlp(graph: Graph, model: Any) -> None:
    activations, count = model.model_.architecture.activations, model.n_outputs_
    X = graph.input("X", np.float64, len(model.coefs_[0]))
    outputs = models.through_layers(X, model.coefs_, model.intercepts_, activations)
    if not hasattr(model, "classes_"):
        _add_numbers(graph, outputs, (count,) if count > 1 else ())
    elif model._is_multilabel:
        graph.output("prediction", (outputs > 0.5).cast(np.int64), count)
        graph.output("probabilities", outputs, count)
    else:
        shares = outputs if activations[-1] == "softmax" else _against_the_rest(outputs, count)
        _add_classes(graph, model.classes_, shares, shares)


def _add_network(graph: Graph, network: Any) -> None:
    weights = [np.transpose(matrix) for matrix in network.weights]
    X = graph.input("X", np.float64, len(weights[0]))
    outputs = models.through_layers(X, weights, network.biases, network.activations)
    _add_numbers(graph, outputs, weights[-1].shape[1:])


def _against_the_rest(own: Tensor, count: int) -> Tensor:
    """Class probabilities from each class's own, or from the second's alone."""
    return models.both_classes(own) if count == 1 else models.normalised(own)


def _add_numbers(graph: Graph, outputs: Tensor, width: tuple[int, ...]) -> None:
    graph.output("prediction", outputs if width else outputs.column(0), *width)


def _add_classes(graph: Graph, classes: np.ndarray, ranks: Tensor, shares: Tensor | None) -> None:
    labels = np.array(classes.tolist())
    if labels.dtype.kind not in "bif":
        labels = classes.astype(str).astype(object)
    best = ranks.op("ArgMax", axis=1, keepdims=0, dtype=np.int64)
    graph.output("prediction", graph.constant(labels, labels.dtype).op("Gather", best))
    if shares is not None:
        graph.output("probabilities", shares, len(classes))
