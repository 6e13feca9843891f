"""Sizes beyond which a table is refused, before the memory for it is taken."""

from clearfit.errors import InputError

MAX_LINE_BYTES = 16 * 2**20
MAX_COLUMNS = 50_000
MAX_UNPACKED_BYTES = 2 * 2**30  # of a workbook, a JSON file or the table in a zip archive
MAX_SHEET_CELLS = 100_000_000
MAX_CLASSES = 1_000
MAX_DEGREE = 20
MAX_PRODUCTS = 10_000
MAX_MATRIX_BYTES = 16 * 2**30


def require_within(amount: int, limit: int, what: str, remedy: str) -> None:
    """Refuse an ``amount`` of ``what`` that is over its limit."""
    if amount > limit:
        raise InputError(f"Too many {what}: {amount:,}, and the limit is {limit:,}. {remedy}")
