"""A file that the page has sent."""

import tempfile
from pathlib import Path

from clearfit.errors import InputError
from clearfit.playground.own_table import OwnTable, for_the_page
from clearfit.tables import ReadOptions

MAX_FILE_BYTES = 5_000_000


def read_upload(name: str, content: bytes, options: ReadOptions) -> OwnTable:
    """Only text is taken, since a small compressed file can unpack to any size."""
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the playground's limit of {MAX_FILE_BYTES:,} bytes.")
    if b"\0" in content or content.decode(errors="ignore").encode() != content:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload.csv")
        path.write_bytes(content)
        try:
            return OwnTable(path, options, name)
        except InputError as error:
            message = for_the_page(str(error), "Correct the file, and choose it again.")
            raise InputError(message.replace(str(path), name)) from None
