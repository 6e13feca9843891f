"""A table model's predictor and its link, as ONNX operators."""

from dataclasses import replace

import numpy as np

from clearfit.evaluation.objectives import LARGEST_LOG, Objective
from clearfit.formats.onnx.columns import GraphBlocks
from clearfit.formats.onnx.crosses import crossed_scores
from clearfit.formats.onnx.graph import Tensor, side_by_side, total
from clearfit.formats.onnx.models import class_shares, through_layers
from clearfit.learners.inputs import SOFT_LIMIT, InputMap
from clearfit.learners.predictor import Predictor
from clearfit.learners.time.trend import Trend


def raw_scores(predictor: Predictor, blocks: GraphBlocks) -> Tensor:
    """What `predictor.scores` gives."""
    coef, dense = predictor.coef.astype(np.float64), blocks.dense
    numbers = len(coef) - blocks.lookup_width
    terms = blocks.lookup_terms(coef[numbers:])
    if dense is not None:
        limited = dense if predictor.limits is None else dense.clip(*predictor.limits)
        terms.append(limited @ coef[:numbers])
    if predictor.inputs is not None and predictor.networks:
        inputs = _network_inputs(predictor.inputs, blocks) if predictor.inputs.width else None
        embedded = _embedded(predictor.inputs, blocks)
        for share, network in zip(predictor.shares, predictor.networks, strict=True):
            width = network.sizes[0]
            looked_up = [] if network.lookup is None else embedded.lookup_terms(network.lookup)
            sums = replace(network, activations=[*network.activations[:-1], "identity"])
            if inputs is not None and width:
                read = inputs if width == predictor.inputs.width else inputs.head(width, axis=1)
            else:
                # A product over no inputs is not safe in every runtime, so it gets a column of 0.
                read = (terms[0].column([0]) * 0).cast(np.float32)
                first = np.zeros((1, network.sizes[1]))
                sums = replace(sums, weights=[first, *sums.weights[1:]], centre=None, scale=None)
            terms.append(through_layers(read, sums, looked_up).cast(np.float64) * share)
    if predictor.crosses:
        terms.append(crossed_scores(predictor.crosses, blocks))
    return (total(terms) + predictor.intercept).clip(predictor.lowest, predictor.highest)


def _network_inputs(inputs: InputMap, blocks: GraphBlocks) -> Tensor:
    """What `inputs.encode(inputs.numbers(blocks))` gives."""
    parts = []
    if (dense := blocks.dense) is not None:
        parts.append((dense if inputs.kept is None else dense.column(inputs.kept)).cast(np.float32))
    if inputs.projection is not None:
        parts.append(blocks.projected(inputs.projection))
    z = ((side_by_side(parts) - inputs.centre) * inputs.scale).clip(inputs.low, inputs.high)
    shrunk = z / SOFT_LIMIT
    soft = z / (shrunk * shrunk + 1).op("Sqrt")
    if not len(inputs.source):
        return soft
    bins = (z.column(inputs.source) - inputs.start) * inputs.steepness
    return side_by_side([soft, bins.op("Clip", 0, 1)])


def _embedded(inputs: InputMap, blocks: GraphBlocks) -> GraphBlocks:
    """The index block of the levels that have a row in the networks' `lookup`."""
    index, start = [], 0
    for slots, width in blocks.index if inputs.embedded is not None else ():
        chosen = np.isin(np.arange(start, start + width), np.asarray(inputs.embedded))
        start += width
        if chosen.any():
            places = np.append(np.where(chosen, chosen.cumsum() - 1, -1), -1)
            index.append((slots.like(places).op("Gather", slots), int(chosen.sum())))
    return GraphBlocks(None, index, [])


def trend_at(trend: Trend, times: Tensor) -> Tensor:
    """What `trend.at` gives."""
    places = (times.filled(trend.end) - trend.start) / trend.step
    places = places.clip(0, len(trend.values) - 1)
    below = places.op("Floor")
    values, rises = (
        times.like(table).op("Gather", below.cast(np.int64))
        for table in (trend.values, np.append(np.diff(trend.values), 0))
    )
    return values + (places - below) * rises


def linked(objective: Objective, scores: Tensor) -> Tensor:
    """What `objective.outputs` gives, for an exposure of one."""
    if objective.classifies:
        return class_shares(scores, objective.score_count)
    if objective.score_scale == "log prediction":
        scores = scores.clip(-LARGEST_LOG, LARGEST_LOG).op("Exp") - (objective.log_shift or 0.0)
    return scores.clip(objective.lowest, np.inf) * objective.balance
