"""From an MLP's arguments to the rows that it trains on, and to its first weights."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from clearfit.errors import InputError
from clearfit.estimators.mlp.parameters import AUTO_BATCH, hidden_sizes
from clearfit.estimators.mlp.weights import FittedMLP
from clearfit.estimators.validation import check_features, check_sample_weight
from clearfit.maths.activations import canonical_name
from clearfit.maths.finite import require_finite
from clearfit.network.data import Data, by_rows, standardisation
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.progress import Progress
from clearfit.network.trainer import Trainer
from clearfit.network.validation import split_rows

if TYPE_CHECKING:
    from clearfit.cluster.design import BlockDesign

# Validation rows are brought from Dask's workers to this process, so their size is bounded.
_MOST_GATHERED_CELLS = 5_000_000


class Prepared(NamedTuple):
    """What `Run` trains on, how many rows that is, and the validation rows."""

    data: Any
    rows: int
    validation: Data | None


class MLPRows(FittedMLP):
    """A subclass says how targets are read, and what the output layer is."""

    hidden_layer_sizes: Any
    activation: str
    classes_: NDArray

    def _read_targets(
        self, X: Any, y: Any, weight: NDArray | None, reset: bool, classes: Any = None
    ) -> Data:
        """The rows with y as numbers, not yet standardised. `reset` learns what kind y is."""
        raise NotImplementedError

    def _read_design(self, X: Any, y: Any, weight: Any, reset: bool, classes: Any) -> "BlockDesign":
        """The same for Dask collections."""
        raise NotImplementedError

    def _output_layer(self) -> tuple[str, str]:
        """The last activation and the loss."""
        raise NotImplementedError

    def _prepare_rows(
        self, X: Any, y: Any, weight: Any, fresh: bool, held_out: Any, classes: Any
    ) -> Prepared:
        # A fresh start finds NaN for free, in its column sums.
        X = by_rows(check_features(self, X, reset=fresh, finite=not (fresh and self.standardize)))
        weight = check_sample_weight(weight, X.shape[0])
        data = self._read_targets(X, y, weight, fresh, classes)
        if fresh:
            self._start()
        validation = None if held_out is None else self._read_rows(*held_out)
        rows: Any = slice(None)
        if self.early_stopping and validation is None:
            rows, validation = self._hold_out(data)
            data = data.take(rows)
        if self.augment is not None:
            y = y.toarray() if sparse.issparse(y) else np.asarray(y)
            augmented = self._augmenter(data.X, y[rows], None if weight is None else weight[rows])
            data = augmented(self._trainer.epochs)
        elif len(data.y) <= min(self._batch_size(), AUTO_BATCH) and not self.dropout:
            require_finite(X, "X")
            data = data.canonical()
        if fresh and self.standardize:
            centre, scale, constant = standardisation(data.X, data.weight)
            if data.X is not X or not np.isfinite(centre + scale).all():
                require_finite(X, "X")
            self._standardise_inputs(centre, scale, constant)
            if not is_classifier(self):
                self._standardise_targets(*standardisation(data.y, data.weight)[:2])
        training = (
            (lambda epoch: self._scaled(augmented(epoch))) if self.augment else self._scaled(data)
        )
        return Prepared(training, len(data.y), validation and self._scaled(validation))

    def _prepare_blocks(
        self, X: Any, y: Any, weight: Any, fresh: bool, held_out: Any, classes: Any
    ) -> Prepared:
        from clearfit.cluster.relay import MixedRows
        from clearfit.cluster.shuffle import shuffled
        from clearfit.solvers.moments import column_moments

        if self.augment is not None:
            raise InputError("augment needs rows in memory, not a Dask collection.")
        design = self._read_design(X, y, weight, fresh, classes)
        moments = column_moments(design)
        if not moments.weight > 0:
            raise InputError("sample_weight and class_weight leave every row a weight of zero.")
        if fresh:
            self._start()
        if fresh and self.standardize:
            self._standardise_inputs(moments.mean, 1 / moments.scale, ~moments.varies)
            if not is_classifier(self):
                spread = np.sqrt(moments.target_squares / moments.weight)
                self._standardise_targets(
                    moments.target_mean, 1 / np.where(spread > 0, spread, 1.0)
                )
        design = design.then(_with_scaled_targets, self._target_centre, self._target_scale)
        rows = MixedRows(shuffled(design, self._trainer.seed))
        validation = None if held_out is None else self._scaled(self._read_rows(*held_out))
        if self.early_stopping and validation is None:
            most = _MOST_GATHERED_CELLS / (rows.count * design.n_columns)
            rows, validation = rows.split(min(self.validation_fraction, most))
        return Prepared(rows, rows.count, validation)

    def _start(self) -> None:
        random = check_random_state(self.random_state)
        model = Model(self._architecture(), self._training_dtype())
        model.initialise(self.init, random, canonical_name(self.activation))
        self._trainer, self._progress = Trainer(model, random.randint(2**31)), Progress()
        self._target_centre, self._target_scale = np.zeros(1), np.ones(1)

    def _architecture(self) -> Architecture:
        hidden = tuple(map(int, hidden_sizes(self.hidden_layer_sizes)))
        output, loss = self._output_layer()
        activations = (*[canonical_name(self.activation)] * len(hidden), output)
        return Architecture((self.n_features_in_, *hidden, self.n_outputs_), activations, loss)

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Data:
        X = by_rows(check_features(self, X, reset=False))
        return self._read_targets(X, y, check_sample_weight(sample_weight, X.shape[0]), False)

    def _hold_out(self, data: Data) -> tuple[NDArray, Data]:
        classes = data.y if is_classifier(self) and data.y.ndim == 1 else None
        counted = np.arange(len(data.y)) if data.weight is None else np.flatnonzero(data.weight)
        training, held_out = split_rows(
            len(counted),
            self.validation_fraction,
            None if classes is None else classes[counted],
            self._trainer.seed,
        )
        if len(held_out) < 2 or len(training) < 1:
            raise InputError(
                f"The validation set is too small or too large: {len(held_out)} of {len(counted)} "
                "samples. Change validation_fraction, or pass X_val and y_val."
            )
        return counted[training], data.take(counted[held_out])

    def _augmenter(self, X: Any, y: NDArray, weight: NDArray | None) -> Callable[[int], Data]:
        require_finite(X, "X")
        augment: Any = self.augment

        def augmented(epoch: int) -> Data:
            rng = np.random.default_rng([self._trainer.seed, epoch])
            # Copies, so that an augmenter that works in place cannot touch the user's rows.
            new_X, new_y = augment(X.copy(), y.copy(), rng)
            if weight is not None and len(new_y) != len(y):
                raise InputError("With sample_weight, augment must keep the number of rows.")
            with warnings.catch_warnings():
                # The augmenter works on arrays, also when the user gave a frame.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
                return self._read_rows(new_X, new_y, weight)

        return augmented

    def _standardise_inputs(self, centre: NDArray, scale: NDArray, constant: NDArray) -> None:
        model = self._trainer.model
        model.set_scaling(centre, scale)
        # Nothing can be learned from these, so their random weights would stay, as noise.
        # But a stream may start with one row, and a ReLU with no weight and no bias never learns.
        if model.biases[0].any() or not constant.all():
            model.weights[0][constant] = 0.0

    def _standardise_targets(self, centre: NDArray, scale: NDArray) -> None:
        if self._output_layer()[1] == "poisson":
            # Counts cannot be centred; in units of their mean, the starting output of 1 is right.
            centre, scale = np.zeros_like(centre), 1 / np.where(centre > 0, centre, 1.0)
        self._target_centre, self._target_scale = centre, scale

    def _scaled(self, data: Data) -> Data:
        if is_classifier(self):
            return data
        return _with_scaled_targets(data, self._target_centre, self._target_scale)


def _with_scaled_targets(rows: Any, centre: NDArray, scale: NDArray) -> Any:
    return rows._replace(y=(rows.y - centre) * scale)
