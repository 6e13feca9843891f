"""The linear part of a table model, as terms in the user's units."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.tables.encode.levels import Codes
from clearfit.workflow.table_predictor import TablePredictor


class LinearTerms(NamedTuple):
    """score = intercept + Σ values·term; of two classes, the score is the positive one's.

    There is a term for each of the encoder's features. `fallbacks` has the numbers that count only
    in rows with none of their column's levels, each with the position of those in the index block.
    """

    names: pl.Series
    values: np.ndarray  # (terms, scores): per unit of a number, and per day of a date
    intercept: np.ndarray
    fallbacks: dict[int, int]


def linear_terms(model: TablePredictor) -> LinearTerms:
    """A column of a few whole numbers has a slope and a step at each, and neither is its effect.

    So the slope is moved into the steps, and is left only for the values that have no step.
    """
    encoder, predictor, objective = model.encoder, model.predictor, model.objective
    values, centres, names = (
        predictor.coef / encoder.scales[:, None],
        encoder.centres,
        encoder.names,
    )
    intercept = predictor.intercept - centres @ values
    dense = enumerate(encoder.features[: encoder.dense_width])
    slopes = {feature.columns[0]: at for at, feature in dense if feature.kind == "number"}
    starts, fallbacks = encoder.dense_width + np.cumsum([0, *encoder.sizes]), {}
    for group, step in enumerate(encoder.index):
        if not isinstance(step, Codes) or step.part != "code":
            continue
        if len(step.keys) and step.column in slopes:
            slope, middle = slopes[step.column], step.keys[len(step.keys) // 2]
            values[starts[group] : starts[group + 1]] += np.outer(step.keys - middle, values[slope])
            intercept += middle * values[slope]
            names = names.clone().scatter(
                slope, f"{step.column} − {middle:.0f}, at its other values"
            )
            fallbacks[slope] = group
    if objective.class_count == 2 and objective.positive == 0:
        values, intercept = -values, -intercept
    elif objective.score_scale == "log prediction":
        intercept += np.log(objective.balance)
    else:
        values, intercept = values * objective.balance, intercept * objective.balance
    return LinearTerms(names, values, intercept, fallbacks)
