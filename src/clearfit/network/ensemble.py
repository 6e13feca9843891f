"""Prediction with a weighted sum of networks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.network.ensemble import BLOCK_ROWS, STAGE, score_rows
from clearfit.maths.activations import ELEMENT_WISE
from clearfit.network.data import BlockInputs, lookups_of, matrix_of
from clearfit.network.layers import Layers

_FLOAT = np.dtype(np.float32)


class Ensemble:
    """Σₖ shares[k]·(the scores of networks[k]), computed in float32 and summed in float64.

    Each network reads as many of the dense inputs as it has, from the first. Those that look
    features up all have the same ones. Another kernel can hand `stages` and `parameters` to
    `add_scores`, with `work_per_row` numbers of workspace for each row up to `BLOCK_ROWS`.
    """

    def __init__(self, networks: Sequence[Layers], shares: Sequence[float]) -> None:
        self.inputs = max(network.sizes[0] for network in networks)
        self.outputs = networks[0].sizes[-1]
        self.lookups = max(network.lookups for network in networks)
        matrices: list[tuple[int, NDArray]] = []
        stages, size = [], 0

        def place(matrix: NDArray) -> int:
            nonlocal size
            matrices.append((size, matrix))
            size += len(matrix) * padded(matrix.shape[1], _FLOAT)
            return matrices[-1][0]

        for network, share in zip(map(Layers.folded, networks), shares, strict=True):
            hidden = network.activations[:-1]
            fits = network.sizes[-1] == self.outputs and network.lookups in (0, self.lookups)
            if not fits or "softmax" in hidden:
                raise InputError("The networks of an ensemble do not match.")
            table = -1 if network.lookup is None or not network.lookups else place(network.lookup)
            codes = [*map(list(ELEMENT_WISE).index, hidden), -1]
            for weights, bias, code in zip(network.weights, network.biases, codes, strict=True):
                start = place(np.vstack([weights, bias]))
                stages.append((len(weights), padded(len(bias), _FLOAT), start, table, code, share))
                table = -1
        self.stages, self.parameters = np.array(stages, STAGE), aligned_zeros(size, _FLOAT)
        for start, matrix in matrices:
            rows, units, stride = *matrix.shape, padded(matrix.shape[1], _FLOAT)
            self.parameters[start:][: rows * stride].reshape(rows, stride)[:, :units] = matrix
        self.work_per_row = 2 * int(self.stages["stride"].max())
        self._no_lookups = lookups_of(np.empty((0, 0)), 0, _FLOAT)

    def scores(self, X: NDArray | BlockInputs) -> NDArray:
        """Rows × outputs, on the caller's thread."""
        dense = np.ascontiguousarray(matrix_of(X), _FLOAT)
        count, columns = dense.shape
        if columns < self.inputs:
            raise InputError(f"The networks take {self.inputs} columns, not {columns}.")
        lookups = lookups_of(X, self.lookups, _FLOAT) if self.lookups else self._no_lookups
        # Aligning takes as long as a network does for one row.
        allocate = np.empty if count < BLOCK_ROWS else aligned_zeros
        work = allocate(min(count, BLOCK_ROWS) * self.work_per_row, _FLOAT)
        scores = np.zeros((count, self.outputs))
        score_rows(self.stages, self.parameters, dense, lookups, work, scores)
        return scores
