"""Export a table model, a fitted estimator or a pipeline as an ONNX graph."""

import json

import numpy as np
from onnx import ModelProto

from clearfit.formats.onnx.columns import encode_columns, read_columns
from clearfit.formats.onnx.graph import Graph
from clearfit.formats.onnx.models import add_classes, add_numbers
from clearfit.formats.onnx.predictor import linked, raw_scores, trend_at
from clearfit.tables.names import quoted
from clearfit.workflow.table_model import TableModel


def to_onnx(model: object) -> ModelProto:
    """A graph whose `prediction` and `probabilities` are what `predict` and `predict_proba` give.

    A table model's has one input for each column that it uses, and an estimator's has `X`. So has a
    pipeline's, unless it takes a frame's columns one by one.
    """
    graph, metadata = Graph(), {}
    if isinstance(model, TableModel):
        _add_table_model(graph, model)
        metadata["target"] = model.target
    elif isinstance(inner := getattr(model, "model_", None), TableModel):
        _add_table_model(graph, inner, getattr(model, "classes_", None))
    else:
        from clearfit.formats.onnx.estimators import add_estimator  # loads scikit-learn

        add_estimator(graph, model)
    for key, attribute in (("classes", "classes_"), ("columns", "feature_names_in_")):
        if (values := getattr(model, attribute, None)) is not None:
            metadata[key] = json.dumps(values.tolist(), default=str)
    return graph.to_model(metadata)


def _add_table_model(graph: Graph, model: TableModel, labels: np.ndarray | None = None) -> None:
    """The classes of a `TableClassifier`'s model end in their positions among its `labels`."""
    columns = read_columns(graph, model.columns, model.schema)
    scores = raw_scores(model.predictor, encode_columns(model.encoder, columns))
    if model.trend is not None:
        scores += trend_at(model.trend, columns[model.trend.column])
    outputs = linked(model.objective, scores)
    if model.exposure is not None:
        exposure = columns[model.exposure]
        is_valid = exposure.op("GreaterOrEqual", 0, dtype=bool)
        outputs *= exposure + is_valid.required(
            f"Column {quoted(model.exposure)} needs an exposure of 0 or more"
        )
    if model.classes_ is None:
        add_numbers(outputs, ())
    elif labels is None:
        add_classes(model.classes_, outputs, outputs)
    else:
        places = [int(name.rpartition("_")[2]) for name in model.classes_.tolist()]
        shares = outputs @ np.eye(len(labels))[places]
        add_classes(labels, shares, shares)
