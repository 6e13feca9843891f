"""Write files so that a failed or killed run leaves the earlier ones whole."""

import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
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
    draft = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.part")
    try:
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


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def write_atomically(contents: Mapping[FilePath, bytes]) -> None:
    """Write some files. None of them is replaced until all are safely on the disk."""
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
