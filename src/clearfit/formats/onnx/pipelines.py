"""The scikit-learn steps of a pipeline, converted by skl2onnx."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import polars as pl
from skl2onnx import convert_sklearn
from skl2onnx.algebra import onnx_ops as ops
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import _safe_indexing

from clearfit.errors import InputError
from clearfit.formats.onnx.graph import OPSET, Graph, Tensor

# scikit-learn's words in RE2's syntax. The default locale, en_US, is missing from most servers.
_TOKENS = {"tokenexp": r"[\pL\pN_]{2,}", "locale": "C.UTF-8"}


def transformed(graph: Graph, steps: list[BaseEstimator]) -> Tensor:
    """Add the inputs of the first step, and give the output of the last."""
    pipeline = Pipeline([(f"step{place}", step) for place, step in enumerate(deepcopy(steps))])
    width = getattr(steps[0], "n_features_in_", 1)
    texts = set(_prepare(pipeline, list(range(width))))
    names = getattr(steps[0], "feature_names_in_", None)
    is_split = isinstance(steps[0], ColumnTransformer) or texts
    if (names is not None and is_split) or 0 < len(texts) < width:
        names = [f"x{place}" for place in range(width)] if names is None else names
        inputs = [(name, place in texts, 1) for place, name in enumerate(names)]
    else:
        inputs = [("X", bool(texts), width)]
    types = [
        (f"input{place}", (StringTensorType if is_text else DoubleTensorType)([None, size]))
        for place, (_, is_text, size) in enumerate(inputs)
    ]
    try:
        converted = convert_sklearn(
            pipeline,
            initial_types=types,
            target_opset=OPSET,
            custom_conversion_functions={
                SimpleImputer: _convert_imputer,
                PolynomialFeatures: _convert_polynomial,
            },
            options=dict.fromkeys([CountVectorizer, TfidfVectorizer], _TOKENS),
            custom_shape_calculators={SimpleImputer: _imputer_shape},
        )
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"skl2onnx cannot convert this pipeline's steps: {cause}") from error
    read = {name for node in converted.graph.node for name in node.input}
    given = {
        theirs: graph.input(name, object if is_text else np.float64, size)
        for (theirs, _), (name, is_text, size) in zip(types, inputs, strict=True)
        if theirs in read
    }
    return graph.include(converted, given).cast(np.float64)


def _prepare(step: BaseEstimator, columns: list[int]) -> Iterator[int]:
    """Give those of a step's columns that are text, and have it take "" for a gap in them.

    Columns are also turned from names into positions, since skl2onnx alters names.
    """
    if isinstance(step, Pipeline):
        yield from _prepare(step.steps[0][1], columns)
    elif isinstance(step, FeatureUnion):
        yield from (text for _, part in step.transformer_list for text in _prepare(part, columns))
    elif isinstance(step, ColumnTransformer):
        names = getattr(step, "feature_names_in_", map(str, columns))
        places = pl.DataFrame({name: [place] for place, name in enumerate(names)})
        for at, (name, part, chosen) in enumerate(step.transformers_):
            own = np.ravel(_safe_indexing(places, chosen, axis=1).to_numpy()).astype(int).tolist()
            step.transformers_[at] = name, part, own
            yield from _prepare(part, [columns[place] for place in own])
    elif isinstance(step, CountVectorizer):
        _require_exact(step)
        yield from columns
    elif isinstance(step, SimpleImputer) and hasattr(step, "statistics_"):
        yield from (c for c, v in zip(columns, step.statistics_, strict=True) if isinstance(v, str))
    else:
        for column, levels in zip(columns, getattr(step, "categories_", ()), strict=False):
            if isinstance(levels[0], str):
                levels[[not isinstance(level, str) for level in levels]] = ""
                yield column


def _require_exact(step: CountVectorizer) -> None:
    """skl2onnx only approximates some settings."""
    usual = TfidfVectorizer()
    of_pairs = ["stop_words"] if step.ngram_range[1] > 1 else []
    for name in ("analyzer", "token_pattern", "sublinear_tf", "binary", *of_pairs):
        if getattr(step, name, False) != getattr(usual, name):
            raise InputError(f"skl2onnx does not convert a {type(step).__name__}'s {name} exactly.")


def _convert_polynomial(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    """skl2onnx's own mixes floats with doubles."""
    version, powers = container.target_opset, operator.raw_operator.powers_.astype(np.float64)
    X = ops.OnnxUnsqueeze(operator.inputs[0], np.array([1]), op_version=version)
    factors, outputs = ops.OnnxPow(X, powers, op_version=version), operator.outputs[:1]
    ops.OnnxReduceProd(
        factors, np.array([2]), keepdims=0, op_version=version, output_names=outputs
    ).add_to(scope, container)


def _imputer_shape(operator: Operator) -> None:
    kind = type(operator.inputs[0].type)
    operator.outputs[0].type = kind([None, len(operator.raw_operator.statistics_)])


def _convert_imputer(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """skl2onnx's own takes neither doubles nor gaps in text."""
    imputer, version = operator.raw_operator, container.target_opset
    fill, gap = imputer.statistics_, imputer.missing_values
    if imputer.add_indicator or any(value != value for value in fill):
        raise ValueError("SimpleImputer with add_indicator, or with an empty column")
    X = ops.OnnxConcat(*operator.inputs, axis=1, op_version=version)
    is_text = isinstance(operator.inputs[0].type, StringTensorType)
    fill = fill.astype(str if is_text else np.float64)
    if is_text:
        gaps = ops.OnnxEqual(X, np.array([gap if isinstance(gap, str) else ""]), op_version=version)
    elif isinstance(gap, int | float) and gap == gap:
        gaps = ops.OnnxEqual(X, np.array([gap], np.float64), op_version=version)
    else:
        gaps = ops.OnnxIsNaN(X, op_version=version)
    filled = ops.OnnxWhere(gaps, fill, X, op_version=version, output_names=operator.outputs[:1])
    filled.add_to(scope, container)
