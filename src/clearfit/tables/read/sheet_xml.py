"""What an .xlsx file says of its cells beyond their values, which the sheet reader passes over."""

import io
import re
import zipfile
from html import unescape

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,9}):[A-Z]{1,3}(\d{1,9})"')
_PIECE_BYTES, _LONGEST_TAG = 2**22, 64


def column_number(letters: bytes) -> int:
    """1 for A, 27 for AA."""
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1]))


def counts_from_1904(data: bytes) -> bool:
    """Whether serial dates count from 1904, as in workbooks from old Macs."""
    return re.search(r'date1904="(1|true)"', _part(data, "xl/workbook.xml")) is not None


def merged_ranges(data: bytes, sheet: str) -> set[tuple[int, int, int]]:
    """For each merged cell of several rows: its first column, top row and end row, from 0."""
    sheets = _elements(_part(data, "xl/workbook.xml"), "sheet")
    links = {entry.get("id") for entry in sheets if entry.get("name") == sheet}
    relations = _elements(_part(data, "xl/_rels/workbook.xml.rels"), "Relationship")
    ranges = set()
    for target in (entry.get("Target", "") for entry in relations if entry.get("Id") in links):
        name = target[1:] if target.startswith("/") else f"xl/{target}"
        with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(name) as member:
            text = b""
            while piece := member.read(_PIECE_BYTES):
                text = text[-_LONGEST_TAG:] + piece
                for letters, top, end in _MERGED.findall(text) if b"mergeCell" in text else ():
                    if int(end) > int(top):
                        ranges.add((column_number(letters) - 1, int(top) - 1, int(end)))
    return ranges


def _part(data: bytes, name: str) -> str:
    """A small part of the archive; "" in a workbook of another format."""
    if not data.startswith(b"PK"):
        return ""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.read(name).decode(errors="replace") if name in archive.namelist() else ""


def _elements(xml: str, tag: str) -> list[dict[str, str]]:
    """The attributes, without their prefixes, of each element with this tag."""
    return [
        {name: unescape(value) for name, value in re.findall(r'(\w+)="([^"]*)"', attributes)}
        for attributes in re.findall(rf"<(?:\w+:)?{tag} ([^<]*)", xml)
    ]
