"""What the estimators' parameters and arguments may be."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

# An array, a frame or a sparse matrix, in memory or on Dask.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Seed: TypeAlias = int | np.random.RandomState | None
ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None
Scoring: TypeAlias = str | Callable[..., float] | None
Splitter: TypeAlias = "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None"
