"""Tell a file's format from its first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from clearfit.errors import InputError
from clearfit.tables.limits import MAX_UNPACKED_BYTES, require_within
from clearfit.tables.names import listed

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".bz2", ".xz", ".zip"}
TABLE_SUFFIXES |= {".parquet", ".pq", ".arrow", ".feather", ".ipc", ".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES |= {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
_PACKERS: dict[bytes, Callable[..., object]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_BOM = rb"(?:\xef\xbb\xbf)?"
_READABLE = {
    "Parquet": rb"PAR1[\0-\x08\x15-\x1f]",
    "Arrow": rb"ARROW1\0",
    "Arrow stream": rb"\xff\xff\xff\xff...\0",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "JSON Lines": _BOM + rb'\s*\{\s*"(?:[^"\\]|\\.)*"\s*:',
    "JSON": _BOM + rb'\s*\[\s*\{\s*"',
}
_AS_FRAME = "Save the table as CSV or Parquet, or in Python pass the frame that {} gives."
_NO_TABLE, _UNPACK = "It holds no table that clearfit can read.", "Unpack it first."
_UNREADABLE = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": ("a Stata file", "pandas.read_stata"),
    rb"\$FL[23]@": ("an SPSS file", "pandas.read_spss"),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": ("a SAS file", "pandas.read_sas"),
    rb"(?:\s|%[^\n]*\n)*+(?i:@relation)\s": ("an ARFF file", "scipy.io.arff.loadarff"),
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": ("an R data file", "pyreadr.read_r"),
    rb"SQLite format 3\0": ("an SQLite database", "pandas.read_sql"),
    rb"\x89HDF\r\n": ("an HDF5 file", "pandas.read_hdf"),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", "scipy.io.loadmat"),
    rb"\x93NUMPY": ("a NumPy file", "numpy.load"),
    rb"Obj\x01": ("an Avro file", "polars.read_avro"),
    rb"\x80[\x02-\x05]": ("a pickle", "pandas.read_pickle"),
    _BOM + rb"\s*<(?i:\?xml|!doctype|html|table)\b": ("an HTML or XML file", "pandas.read_html"),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": ("a picture", _NO_TABLE),
    rb"%PDF-": ("a PDF document", _NO_TABLE),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard archive", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7z or RAR archive", _UNPACK),
    rb".{257}ustar(?:\0|  \0)": ("a tar archive", _UNPACK),
}
_HEAD_BYTES = 2**16  # an ARFF file may start with pages of comments


def unpacking(file: Path) -> BinaryIO:
    """The file's bytes, unpacked if it is gzip, bzip2 or xz."""
    with file.open("rb") as stream:
        start = stream.read(10)
    opener = next((f for mark, f in _PACKERS.items() if re.match(mark, start)), io.open)
    return cast(BinaryIO, opener(file, "rb"))


def find_format(file: Path, label: str) -> str:
    """A key of ``_READABLE``, or "text". Any other known format is refused by name."""
    try:
        with unpacking(file) as stream:
            head = stream.read(_HEAD_BYTES)
    except READ_ERRORS as error:
        raise unreadable(label, error) from None
    for mark, (what, remedy) in _UNREADABLE.items():
        if re.match(mark, head, re.DOTALL):
            remedy = remedy if " " in remedy else _AS_FRAME.format(remedy)
            raise InputError(f"{label} is {what}. {remedy}")
    found = next((n for n, mark in _READABLE.items() if re.match(mark, head, re.DOTALL)), "text")
    return "workbook" if found == "zip" and _is_workbook(file) else found


def unreadable(label: str, error: Exception) -> InputError:
    return InputError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}.")


def _is_workbook(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return True  # the workbook's reader explains the damage
    return "content.xml" in names or any(name.startswith("xl/") for name in names)


def table_in(archive: zipfile.ZipFile, label: str) -> zipfile.ZipInfo:
    """The one table of a zip archive, which may hold a description of it too."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not re.search(r"(^|/)(\.|__MACOSX/)", member.filename)
    ]
    tables = [m for m in members if _may_be_table(PurePosixPath(m.filename.lower()))]
    tables = [m for m in tables if not m.filename.lower().endswith(".txt")] or tables
    if len(tables := tables or members) != 1:
        raise InputError(
            f"{label} is a zip archive that holds {listed(m.filename for m in tables) or 'nothing'}"
            ", and not one table. Unpack it, and name a file or a folder."
        )
    remedy = "Unpack it first."
    require_within(tables[0].file_size, MAX_UNPACKED_BYTES, f"bytes in unpacked {label}", remedy)
    return tables[0]


def _may_be_table(path: PurePosixPath) -> bool:
    return path.suffix in TABLE_SUFFIXES and not re.match("read_?me|licen[sc]e", path.name)
