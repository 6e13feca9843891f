"""The disk cache of compiled kernels.

Numba's own cache watches only a kernel's file, so it runs old code after a formula elsewhere
changes, and its shared index can mix up two processes that compile at once. Here every compiled
signature is one file, named by a hash of all that went into it and written atomically.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import config, serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^\s*(?:from|import) clearfit\.([\w.]+)", re.MULTILINE)
_TOOLCHAIN = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    chosen = os.environ.get("CLEARFIT_CACHE_DIR") or config.CACHE_DIR
    return Path(chosen or platformdirs.user_cache_dir("clearfit", appauthor=False))


@functools.cache
def _read_source(path: Path) -> tuple[str, list[Path]]:
    """A file's hash, and the clearfit files that it imports."""
    source = path.read_bytes()
    imported: list[Path] = []
    for module in _IMPORT.findall(source):
        target = _PACKAGE.joinpath(*module.decode().split("."))
        imported += target.glob("*.py") if target.is_dir() else [target.with_suffix(".py")]
    return hashlib.sha256(source).hexdigest(), imported


@functools.cache
def _source_hashes(module: str) -> list[str]:
    """The hashes of a module and of every clearfit module that it imports, directly or not."""
    hashes: dict[Path, str] = {}
    pending = [Path(str(sys.modules[module].__file__))]
    while pending:
        path = pending.pop()
        if path not in hashes:
            hashes[path], imported = _read_source(path)
            pending += imported
    return sorted(hashes.values())


def _record_modules(arguments: Iterable[Any]) -> Iterator[str]:
    """The modules of the NamedTuples among the arguments, whose methods get compiled in."""
    for argument in arguments:
        if isinstance(argument, types.BaseNamedTuple):
            yield argument.instance_class.__module__
        if isinstance(argument, types.BaseTuple):
            yield from _record_modules(argument)


class KernelCache(NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._place = (function.__qualname__, function.__code__.co_firstlineno)
        # Hashed at import, so that the key describes the code that this process really holds.
        self._sources = _source_hashes(function.__module__)

    def _path(self, arguments: Any, codegen: Any) -> Path:
        records = [_source_hashes(module) for module in _record_modules(arguments)]
        target = (codegen.magic_tuple(), config.BOUNDSCHECK, int(config.OPT))
        key = repr((self._place, self._sources, records, str(arguments), target, _TOOLCHAIN))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        stored = b""
        with contextlib.suppress(OSError):
            stored = self._path(sig, target_context.codegen()).read_bytes()
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            logging.getLogger("clearfit.compile").info("Compiling %s", self._name)
            return None
        # Running compiled code needs Numba's runtime, but not the whole compiler's slow start.
        rtsys.initialize(target_context)
        result = CompileResult._rebuild(target_context, *pickle.loads(payload))
        # A kernel that calls this one must link the same routines when it is loaded.
        result.library._reload_init.update(result.reload_init)
        return result

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address of this process and cannot be cached")
        path = self._path(sig, cres.codegen)
        payload = serialize.dumps(cres._replace(reload_init=[*cres.library._reload_init])._reduce())
        draft = path.with_name(f"draft-{uuid.uuid4().hex}")
        # A read-only or full disk only means that the next process compiles again.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
