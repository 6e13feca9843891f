"""Write files so that a failed or killed run leaves the earlier ones whole."""

import glob
import os
import secrets
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device must be written to, not replaced. A folder fails here, by name.
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(path).resolve()
    _clear_abandoned_drafts(final)
    draft = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with _locked(final.parent, exclusive=False):
            with open(draft, "xb") as file:
                if final.exists():
                    draft.chmod(stat.S_IMODE(final.stat().st_mode))
                yield file
                _flush_to_disk(file)
            draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _clear_abandoned_drafts(final: Path) -> None:
    """Every writer shares a lock on the folder, so drafts are a killed run's when nobody has it."""
    pattern = f".{glob.escape(final.name[:100])}.{'[0-9a-f]' * 8}.part"
    with _locked(final.parent, exclusive=True) as alone:
        for draft in final.parent.glob(pattern) if alone else ():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def _locked(folder: Path, exclusive: bool) -> Iterator[bool]:
    """Yield whether the lock is held. The system releases it when a process dies."""
    with ExitStack() as stack:
        # Windows needs none: it refuses to delete a draft that is open.
        held = sys.platform == "win32"
        with suppress(OSError):
            if sys.platform != "win32":
                import fcntl

                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
                held = True
        yield held


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def write_atomically(contents: Mapping[FilePath, bytes]) -> None:
    """Write some files. None of them is replaced until all are safely on the disk."""
    for path in contents:
        _clear_abandoned_drafts(Path(path).resolve())
    with ExitStack() as drafts:
        for path, content in contents.items():
            file = drafts.enter_context(replacing(path))
            file.write(content)
            _flush_to_disk(file)


def new_folder(name: str) -> Path:
    """Make the folder `name`, or else the first of `name-2`, `name-3`, … that is free."""
    for number in count(1):
        folder = Path(name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
