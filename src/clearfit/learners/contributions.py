"""Each original column's contribution to each row's score, measured from the mean training row.

The linear part gives coefⱼ·(xⱼ − x̄ⱼ), which is its Shapley value. The networks give integrated
gradients (Sundararajan, Taly and Yan, 2017): an input's distance from its mean, times the mean
gradient on the straight path between the two. The path runs among the networks' own inputs, after
the binning, so a sum of one-column curves gets its Shapley values too.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from clearfit.learners.predictor import Predictor, read_by
from clearfit.network.layers import Layers
from clearfit.tables import Blocks, Encoder

# Gauss-Legendre nodes on the path. The error that they leave is about 1% of a row's contributions.
_NODES = 8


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
    if predictor.networks:
        base = base + _add_networks(predictor, blocks, owners, means, values)
    missed = predictor.scores(blocks) - base - values.sum(axis=1)
    sizes = np.abs(values) + np.finfo(float).tiny ** 0.5
    return values + missed[:, None] * (sizes / sizes.sum(axis=1, keepdims=True)), base


def _owners(encoder: Encoder, numbers: int) -> csr_array:
    """Each feature's share in each column. A product belongs equally to its factors."""
    position = {name: index for index, name in enumerate(encoder.columns)}
    factors = [encoder.features[feature].columns for feature in range(numbers)]
    counts = np.append([len(names) for names in factors], np.ones(encoder.width - numbers))
    counts = counts.astype(np.intp)
    columns = [position[name] for names in factors for name in names]
    entries = (np.repeat(1 / counts, counts), np.append(columns, encoder.origins[numbers:]))
    return csr_array((*entries, np.append(0, counts.cumsum())), (encoder.width, len(position)))


def _add_networks(
    predictor: Predictor, blocks: Blocks, owners: csr_array, means: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Add the networks' part to `values`. Returns their scores at the start of the path."""
    from clearfit.network.model import Model

    inputs, numbers = predictor.inputs, blocks.dense.shape[1]
    assert inputs is not None
    features = np.arange(numbers) if inputs.kept is None else inputs.kept
    if inputs.projection is not None:
        # All the features of one projected number belong to one column.
        features = np.append(features, numbers + abs(inputs.projection).argmax(axis=0))
    input_owners = owners[np.append(features, features[inputs.source])]
    embedded = numbers + (np.empty(0, np.intp) if inputs.embedded is None else inputs.embedded)
    start = np.zeros(inputs.width) if predictor.input_means is None else predictor.input_means
    fed, base = inputs.apply(blocks), np.zeros(values.shape[2])
    # The levels of a group share their column, which is that of its first.
    groups = np.flatnonzero(fed.sizes)
    firsts = fed.offsets - fed.offsets[0]
    group_owners = owners[embedded[firsts[groups]]]
    by_input = np.zeros((values.shape[2], len(blocks), inputs.width), np.float32)
    by_group = np.zeros((values.shape[2], len(blocks), len(groups)), np.float32)
    members = zip(predictor.shares, predictor.networks, predictor.models, strict=True)
    unit = max(map(abs, predictor.shares)) or 1.0
    for share, network, model in members:
        first, width = network.folded(), network.sizes[0]
        origin = start[:width] @ first.weights[0] + first.biases[0]
        if network.lookup is not None:
            origin += means[embedded] @ network.lookup
        rest = Model.from_layers(_ending_in_sums(network).from_first_sums())
        base += share * rest.scores(origin[None])[0]
        moves = (model.predict(read_by(network, fed), 1, "identity") - origin).astype(np.float32)
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        path = origin.astype(np.float32) + np.float32(0.5 + nodes / 2)[:, None, None] * moves
        for score, seeds in enumerate(np.eye(values.shape[2]) * (share / unit)):
            deltas = rest.first_deltas(path.reshape(-1, len(origin)), seeds).reshape(path.shape)
            gradient = np.tensordot(np.float32(weights / 2), deltas, 1)
            by_input[score, :, :width] += gradient @ first.weights[0].T
            for position, group in enumerate(groups if network.lookup is not None else ()):
                levels, slots = slice(firsts[group], firsts[group + 1]), fed.index[:, group]
                table = network.lookup[levels]
                move = table[slots] * (slots >= 0)[:, None] - means[embedded[levels]] @ table
                by_group[score, :, position] += np.einsum("ru,ru->r", gradient, move)
    for score, (dense, looked_up) in enumerate(zip(by_input, by_group, strict=True)):
        by_column = (dense * (fed.dense - start)) @ input_owners + looked_up @ group_owners
        values[:, :, score] += unit * by_column
    return base


def _ending_in_sums(network: Layers) -> Layers:
    return replace(network, activations=[*network.activations[:-1], "identity"])
