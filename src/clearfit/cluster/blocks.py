"""A sequence of blocks that Dask computes wherever they live."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import dask
import dask.bag
from dask.base import get_scheduler
from dask.delayed import Delayed

from clearfit.cluster.memory import local_memory
from clearfit.solvers.design import add

# Results are added up in a fixed tree, so neither timing nor a lost worker can change a sum.
_FAN_IN = 16
# Dask starts to spill at 60% of a worker's limit, and blocks are briefly held twice.
_SHARE_TO_KEEP = 0.25

# A Dask array, frame or series. Dask's own annotations do not describe them.
Collection: TypeAlias = Any


class Call:
    """`function(block, *args)`. Dask would search a plain tuple of arguments for tasks."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.function, self.args = function, args

    def __call__(self, *blocks: Any) -> Any:
        return self.function(*blocks, *self.args)


def current_client() -> Any:
    """The distributed client in use, or None where Dask runs on this process's threads."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _scheduler() -> Any:
    # A bag's own default is a pool of processes, to which every block would be copied.
    return get_scheduler() or "threads"


def compute(*collections: Any) -> tuple[Any, ...]:
    return dask.compute(*collections, scheduler=_scheduler())


def stand_in(data: Collection) -> Any:
    """A frame, array or sparse matrix of the kind that `data` holds, with no rows."""
    if hasattr(data, "columns"):
        from dask.dataframe.utils import make_meta

        return make_meta(data)
    from dask.array.utils import meta_from_array

    return meta_from_array(data)


def key_name(key: Hashable) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def has_barrier(blocks: Sequence[Delayed]) -> bool:
    """Whether a shuffle or a rechunk lies behind these blocks, which all share one graph."""
    return any("barrier" in key_name(key) for key in blocks[0].dask)


def needs_holding(*collections: Sequence[Delayed]) -> bool:
    """Whether to compute these blocks once, as they are, and hold them on the workers.

    A cluster's peer-to-peer shuffle is costly to repeat, and breaks in the optimiser of bags.
    """
    return bool(current_client()) and any(map(has_barrier, collections))


def has_room_for(size: float) -> bool:
    """Whether this many bytes can stay in the workers' memory from pass to pass."""
    client = current_client()
    if client is None:
        # A table on disk sets this key to the user's limit.
        return size < _SHARE_TO_KEEP * (dask.config.get("clearfit.memory", None) or local_memory())
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return size < _SHARE_TO_KEEP * sum(w["memory_limit"] or local_memory() for w in workers)


class Blocks:
    """Blocks are computed afresh from their source on each pass, unless they are `kept`."""

    def __init__(self, bag: Any, is_kept: bool = False) -> None:
        self._bag, self.is_kept = bag, is_kept

    @classmethod
    def of(cls, blocks: Sequence[Delayed]) -> "Blocks":
        """From Dask's delayed values."""
        return cls(dask.bag.from_delayed([dask.delayed(_alone)(block) for block in blocks]))

    @classmethod
    def listing(cls, items: Sequence[object]) -> "Blocks":
        """From small objects, such as the names of files."""
        return cls(dask.bag.from_sequence(items, partition_size=1))

    def __len__(self) -> int:
        return self._bag.npartitions

    def then(self, function: Callable[..., Any], *args: object) -> "Blocks":
        """The blocks `function(block, *args)`, not yet computed. None leaves a block out."""
        return Blocks(self._bag.map_partitions(Call(_apply, Call(function, *args))), self.is_kept)

    def kept(self) -> "Blocks":
        """The same blocks, held by the workers. What a lost worker held is computed again."""
        return Blocks(self._bag.persist(scheduler=_scheduler()), is_kept=True)

    def map(self, function: Callable[..., Any], *args: object) -> list[Any]:
        return compute(self._bag.map(Call(function, *args)))[0]

    def sum(self, function: Callable[..., Any], *args: object, combine: Any = add) -> Any:
        """The sum of `map`, of which only the total comes to this process."""
        # The bag's own `fold` takes twice the tasks, which adds half to a pass's fixed cost.
        sums = self._bag.map(Call(function, *args))
        while True:
            sums = sums.repartition(-(-sums.npartitions // _FAN_IN))
            sums = sums.map_partitions(Call(_total, combine))
            if sums.npartitions == 1:
                return compute(sums)[0][0]

    def delayed(self) -> list[Delayed]:
        return [partition[0] for partition in self._bag.to_delayed()]


def _alone(block: Any) -> list[Any]:
    return [block]


def _total(partition: Any, combine: Any) -> list[Any]:
    terms = list(partition)
    return [reduce(combine, terms)] if terms else []


def _apply(partition: Any, function: Call) -> list[Any]:
    return [result for result in map(function, partition) if result is not None]
