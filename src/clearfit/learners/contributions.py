"""Each original column's contribution to each row's score, measured from the mean training row.

The linear part gives coefⱼ·(xⱼ − x̄ⱼ), which is its Shapley value. The networks give integrated
gradients (Sundararajan, Taly and Yan, 2017): an input's distance from its mean, times the mean
gradient on the straight path between the two. The path runs among the networks' own inputs, after
the binning, so a sum of one-column curves gets its Shapley values too. A cross's effect is
shared equally among its sources.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from clearfit.learners.crosses import Crosses
from clearfit.learners.predictor import Predictor, read_by
from clearfit.network.layers import Layers
from clearfit.tables import Blocks, Encoder

# Gauss-Legendre quadrature, from [−1, 1] moved to [0, 1].
_RULE = np.array(np.polynomial.legendre.leggauss(8), np.float32)
_NODES, _NODE_WEIGHTS = (_RULE[0] + 1) / 2, _RULE[1] / 2


def contributions(
    predictor: Predictor, blocks: Blocks, encoder: Encoder
) -> tuple[np.ndarray, np.ndarray]:
    """The contributions, (rows, `encoder.columns`, scores), and the base that they start from.

    The base and a row's contributions add up to its scores. What the integral misses, and what
    the limits on the scores take away, is shared among the columns by their sizes.
    """
    owners = _owners(encoder, blocks.dense.shape[1])
    means = np.zeros(blocks.width) if predictor.means is None else predictor.means
    X = predictor.limited(blocks).tocsr()
    effects = [csr_array(owners * coef[:, None]) for coef in predictor.coef.T]
    values = np.stack([(X @ effect).toarray() - means @ effect for effect in effects], axis=2)
    base = predictor.intercept + means @ predictor.coef
    for share, (by_column, at_mean) in zip(
        predictor.shares, _of_networks(predictor, blocks, owners, means), strict=True
    ):
        values += share * by_column
        base += share * at_mean
    if predictor.crosses:
        values += _of_crosses(predictor.crosses, blocks, owners)
    missed = predictor.scores(blocks) - base - values.sum(axis=1)
    sizes = np.abs(values) + np.finfo(float).tiny
    return values + missed[:, None] * (sizes / sizes.sum(axis=1, keepdims=True)), base


def _owners(encoder: Encoder, numbers: int) -> csr_array:
    """Each feature's share in each column. A product belongs equally to its factors."""
    position = {name: index for index, name in enumerate(encoder.columns)}
    factors = [encoder.features[feature].columns for feature in range(numbers)]
    counts = np.ones(encoder.width, np.intp)
    counts[:numbers] = [len(names) for names in factors]
    columns = np.array([position[name] for names in factors for name in names], np.intp)
    entries = (np.repeat(1 / counts, counts), np.append(columns, encoder.origins[numbers:]))
    return csr_array((*entries, np.append(0, counts.cumsum())), (encoder.width, len(position)))


def _of_crosses(crosses: Crosses, blocks: Blocks, owners: csr_array) -> np.ndarray:
    effects = np.zeros((len(blocks), len(crosses), crosses.effects.shape[1]))
    crosses.add_to(effects, blocks)
    sizes = np.diff(crosses.starts)
    parts = csr_array((1 / sizes.repeat(sizes), np.arange(len(crosses.axes)), crosses.starts))
    return (parts @ owners[crosses.features(blocks.offsets)]).toarray().T @ effects


def _of_networks(
    predictor: Predictor, blocks: Blocks, owners: csr_array, means: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each network's contributions, and its scores at the mean."""
    inputs, numbers = predictor.inputs, blocks.dense.shape[1]
    if inputs is None:
        return
    # A feature that each input comes from. All those of a projected number share their column.
    sources = np.arange(numbers) if inputs.kept is None else inputs.kept
    if inputs.projection is not None:
        entries = inputs.projection.tocoo()
        feature_of = np.zeros(entries.shape[1], np.intp)
        feature_of[entries.col] = numbers + entries.row
        sources = np.append(sources, feature_of)
    sources = np.append(sources, sources[inputs.source])
    levels = numbers + (np.empty(0, np.intp) if inputs.embedded is None else inputs.embedded)
    start = np.zeros(inputs.width) if predictor.input_means is None else predictor.input_means
    fed = inputs.apply(blocks)
    for network in predictor.networks:
        width, looked_up = network.sizes[0], levels[: network.lookups]
        origin = np.append(start[:width], means[looked_up]).astype(np.float32)
        own = owners[np.append(sources[:width], looked_up)]
        yield _integrated_gradients(network.folded(), read_by(network, fed), origin, own)


def _integrated_gradients(
    network: Layers, rows: Blocks, origin: np.ndarray, owners: csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """The first layer is linear, so the path is straight among its sums too."""
    from clearfit.network.model import Model

    width, bias = network.sizes[0], network.biases[0]
    first = np.vstack([part for part in (network.weights[0], network.lookup) if part is not None])
    start, scores = origin @ first + bias, network.sizes[-1]
    path = start + _NODES[:, None, None] * (rows.dot(first) + bias - start)
    ending_in_sums = replace(network, activations=[*network.activations[:-1], "identity"])
    rest = Model.from_layers(ending_in_sums.from_first_sums())
    values = np.empty((len(rows), owners.shape[1], scores))
    for score, seeds in enumerate(np.eye(scores)):
        deltas = rest.first_deltas(path.reshape(-1, len(bias)), seeds).reshape(path.shape)
        gradient = np.tensordot(_NODE_WEIGHTS, deltas, 1)
        by_input = (rows.dense - origin[:width]) * (gradient @ first[:width].T)
        values[:, :, score] = by_input @ owners[:width]
        for begin, end, slots in zip(rows.offsets, rows.offsets[1:], rows.index.T, strict=False):
            if end > begin:
                table, column = first[begin:end], owners.indices[owners.indptr[begin]]
                moves = table[slots] * (slots >= 0)[:, None] - origin[begin:end] @ table
                values[:, column, score] += np.einsum("ru,ru->r", gradient, moves)
    return values, rest.scores(start[None])[0]
