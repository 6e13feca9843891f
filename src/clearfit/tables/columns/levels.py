"""Text columns: spellings that differ only in case, spacing or accent coding are one level."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from clearfit.tables.columns.cells import distinct_codes, evaluate
from clearfit.tables.table import Column

_FEW = 500
# A spreadsheet or pandas turns the code 3 into 3.0, but 3.000 may be three thousand.
_WHOLE_WITH_ZEROS = r"^(-?\d+)[.,]00?$"
_TIDY = pl.first().str.strip_chars().str.replace(_WHOLE_WITH_ZEROS, "$1")
_KEY = (
    _TIDY.str.normalize("NFKC")
    .str.to_lowercase()
    .str.replace_all(r"\s+", " ")
    .str.replace_many(list("’‘“”–—"), list("''\"\"--"))
)


def level_keys(labels: Sequence[object]) -> list[str]:
    """What the spellings of each label have in common."""
    return evaluate(pl.Series([str(label) for label in labels], dtype=pl.String), _KEY).to_list()


def as_text(cells: pl.Series) -> pl.Series:
    """Typed cells as they would stand in a text file."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return cells.cast(pl.String)


def text_column(name: str, cells: pl.Series, declared: bool = False) -> Column:
    """Code the cells by level. Only a blank is a gap."""
    spellings, codes = distinct_codes(
        cells if isinstance(cells.dtype, pl.Categorical) else as_text(cells)
    )
    few = len(spellings) <= _FEW and spellings.estimated_size() <= 100 * _FEW
    labels, keys, repeats = _respell_few(*spellings.to_list()) if few else _respell(spellings)
    if repeats:
        labels, keys, level_of_spelling = _merge_spellings(labels, keys, _claims(codes, len(keys)))
        codes = np.append(level_of_spelling, np.int32(-1))[codes]
    return Column(name, "text", codes, labels, keys, declared)


def _respell(spellings: pl.Series) -> tuple[pl.Series, pl.Series, bool]:
    """The label and key of each spelling, and whether any keys are blank or the same."""
    labels, keys = spellings.to_frame().select(label=_TIDY, key=_KEY).get_columns()
    return labels, keys, keys.n_unique() < len(keys) or (keys == "").any()


@lru_cache(maxsize=512)
def _respell_few(*spellings: str) -> tuple[pl.Series, pl.Series, bool]:
    """Chunk after chunk brings the same few spellings."""
    return _respell(pl.Series(spellings, dtype=pl.String))


def _claims(codes: np.ndarray, size: int) -> np.ndarray:
    """How often each code occurs, less a fraction that settles a tie for the earlier one."""
    first = np.zeros(size + 1)
    first[codes[::-1]] = np.linspace(0.5, 0, len(codes))
    return np.bincount(codes + 1, minlength=size + 1)[1:] - first[:-1]


def _merge_spellings(
    labels: pl.Series, keys: pl.Series, counts: np.ndarray
) -> tuple[pl.Series, pl.Series, np.ndarray]:
    merged_keys, level = distinct_codes(keys.replace("", None))
    commonest_first = np.lexsort((-counts, level))
    found, first = np.unique(level[commonest_first], return_index=True)
    return labels.gather(commonest_first[first[found >= 0]]), merged_keys, level


def join_text(pieces: Sequence[Column]) -> Column:
    """Consecutive pieces of a text column as one, with one set of levels."""
    levels = pl.concat([piece.levels for piece in pieces])
    keys = pl.concat([piece.keys for piece in pieces])
    counts = [_claims(piece.values, len(piece.keys)) for piece in pieces]
    levels, keys, level = _merge_spellings(levels, keys, np.concatenate(counts))
    recodings = np.split(level, np.cumsum([len(piece.keys) for piece in pieces])[:-1])
    codes = [
        np.append(new, np.int32(-1))[p.values] for p, new in zip(pieces, recodings, strict=True)
    ]
    return replace(pieces[0], values=np.concatenate(codes), levels=levels, keys=keys)
