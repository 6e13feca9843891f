"""Finding Dask, and reaching a cluster."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from clearfit.errors import InputError

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 10


def is_lazy(data: object) -> bool:
    """Whether this is a Dask collection. It does not import Dask."""
    return hasattr(data, "__dask_graph__")


def require_dask(purpose: str) -> None:
    if not (find_spec("dask") and find_spec("distributed")):
        raise InputError(
            f'{purpose} needs Dask. In clearfit\'s source folder, run: pip install ".[dask]"'
        )


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, which Dask then uses; or None without an address."""
    if address is None:
        yield None
        return
    require_dask("--scheduler")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, or start one "
            "with `dask scheduler`."
        ) from None
    with client:
        _require_workers(client, address)
        yield client


def _require_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {address} has no workers. Start some with `dask worker {address}`."
        ) from None
    lacking = [worker for worker, found in client.run(find_spec, "clearfit").items() if not found]
    if lacking:
        raise InputError(f"clearfit is not installed on the worker at {lacking[0]}.")
