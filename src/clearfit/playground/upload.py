"""A file that the page has sent."""

import re
import tempfile
from pathlib import Path

from clearfit.errors import InputError
from clearfit.playground.own_table import OwnTable
from clearfit.tables import ReadOptions, read_table

MAX_FILE_BYTES = 5_000_000


def read_upload(name: str, content: bytes, header: bool | None) -> OwnTable:
    """Only text is taken, since a small compressed file can unpack to any size."""
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the playground's limit of {MAX_FILE_BYTES:,} bytes.")
    if b"\0" in content or content.decode(errors="ignore").encode() != content:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload.csv")
        path.write_bytes(content)
        try:
            return OwnTable(name, read_table(path, ReadOptions(header=header)), header)
        except InputError as error:
            raise InputError(_for_the_page(str(error)).replace(str(path), name)) from None


def _for_the_page(message: str) -> str:
    """The reader's remedies name options of the command line, which the page does not have."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", message)
    kept = [sentences[0], *(sentence for sentence in sentences[1:] if " --" not in sentence)]
    if "--no-header" in message:
        kept.append("Say which under First row.")
    elif len(kept) < len(sentences):
        kept.append("Correct the file, and choose it again.")
    return " ".join(kept)
