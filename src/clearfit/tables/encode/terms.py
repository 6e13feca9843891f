"""Sparse steps: free text as TF-IDF of its words and pairs of words, or of pieces of its words.

A term that a cell holds c times, and d of the n training rows hold, has the weight
(1 + ln c)·(1 + ln((1 + n) / (1 + d))). Each row's weights are then scaled to length one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from clearfit.tables.columns.cells import distinct_codes
from clearfit.tables.encode.keys import ABSENT, find, remembered
from clearfit.tables.encode.steps import Feature
from clearfit.tables.encode.summary import UNSPACED, Tally, commonest
from clearfit.tables.table import Rows, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def word_pattern(space: str = r"\s", apostrophe: str = "'") -> str:
    """Letters and digits, or any other character alone: a sign, an emoji, a Chinese character."""
    letters = rf"[^{space}\p{{P}}\p{{S}}{UNSPACED}]+"
    return rf"{letters}(?:{apostrophe}{letters})*|[^{space}]"


WORD = word_pattern()
PIECE_LENGTHS = (3, 4, 5)
# Beyond this a word is no word, and cutting it up would take time for nothing.
LONGEST_WORD = 40
# Rarer terms than the commonest so many add size to the model, and hardly any accuracy.
MOST_TERMS = 2**17

Unit = Literal["word", "piece"]


class Counts(NamedTuple):
    """How often each text, and then a gap, holds each of the sorted terms."""

    terms: pl.Series
    matrix: "csr_array"


@dataclass(frozen=True, eq=False)
class Terms:
    """The sorted ``terms`` of a column, with their inverse document frequencies.

    A piece shows a space where it starts or ends its word.
    """

    column: str
    unit: Unit
    terms: pl.Series
    idf: np.ndarray

    def __post_init__(self) -> None:
        if self.idf.shape != (len(self.terms),):
            raise ValueError(f"column {self.column!r} has terms with no weight")

    @classmethod
    def learn(cls, column: str, unit: Unit, texts: Tally) -> "Terms":
        """A term that only one row holds could teach nothing, and might be private."""
        counts = _COUNT[unit](texts.keys)
        holders = _holders(counts, texts.counts)
        kept = commonest(holders, 2, MOST_TERMS)
        idf = 1 + np.log((1 + texts.counts.sum()) / (1 + holders[kept]))
        return cls(column, unit, counts.terms.gather(kept), idf)

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def origins(self) -> list[str]:
        return [self.column]

    @cached_property
    def names(self) -> pl.Series:
        if self.unit == "word":
            return f'{self.column} has "' + self.terms + '"'
        marked = ("…" + self.terms + "…").str.replace_all("… | …", "")
        return f'{self.column} has the letters "' + marked + '"'

    def feature(self, position: int) -> Feature:
        return Feature(self.names[position], (self.column,), self.unit)

    def entries(self, table: Table, rows: Rows, dtype: DTypeLike) -> "csr_array":
        from scipy.sparse import csr_array

        column = table[self.column]
        terms, matrix = _COUNT[self.unit](column.keys)
        counts = matrix[column.at(rows)]
        features = self._positions(terms).take(counts.indices)
        weights = np.log(counts.data, dtype=dtype)
        weights += 1
        # An unknown term, at position -1, weighs nothing.
        weights *= np.append(self.idf, 0).astype(dtype).take(features)
        X = csr_array((weights, features, counts.indptr), shape=(counts.shape[0], self.width))
        X.eliminate_zeros()
        held = np.diff(X.indptr)
        lengths = np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1][held > 0]))
        X.data /= lengths.repeat(held[held > 0])
        return X

    def unknown(self, texts: pl.Series, codes: np.ndarray) -> np.ndarray:
        """The share of each cell's words that are not among the terms."""
        terms, matrix = _count_words(texts)
        return _shares(terms, matrix[codes], self._positions(terms) == ABSENT)

    def expected_unknown(self, texts: Tally) -> float:
        """The mean of ``unknown`` in new rows: left out in turn, a word of two rows has no term."""
        terms, matrix = counts = _count_words(texts.keys)
        rare = (self._positions(terms) == ABSENT) | (_holders(counts, texts.counts) <= 2)
        return float(np.average(_shares(terms, matrix, rare)[:-1], weights=texts.counts))

    @remembered
    def _positions(self, terms: pl.Series) -> np.ndarray:
        return find(self.terms, terms)


def unknown_share(texts: Tally) -> float:
    """The share of a new row's words that no training row has, by Good and Turing's estimate."""
    counts = _count_words(texts.keys)
    holders = _holders(counts, texts.counts)[_are_single(counts.terms)]
    return float(np.count_nonzero(holders == 1) / max(holders.sum(), 1))


@remembered
def _are_single(terms: pl.Series) -> np.ndarray:
    return ~terms.str.contains(" ", literal=True).to_numpy()


def _shares(terms: pl.Series, matrix: "csr_array", marked: np.ndarray) -> np.ndarray:
    """The share of each row's single words that are marked."""
    single = _are_single(terms)
    return matrix @ (single & marked) / np.maximum(matrix @ single, 1)


def _holders(counts: Counts, rows_by_text: np.ndarray) -> np.ndarray:
    """How many rows hold each term."""
    matrix = counts.matrix
    held = type(matrix)(
        (np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), matrix.shape
    )
    return np.append(rows_by_text, 0).astype(np.float64) @ held


def _words(texts: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct words; and for each word in the texts, which one it is and whose it is."""
    lists = texts.str.extract_all(WORD)
    owners = np.arange(len(texts), dtype=np.int32).repeat(lists.list.len().to_numpy())
    return *distinct_codes(lists.explode().drop_nulls()), owners


@remembered
def _count_words(texts: pl.Series) -> Counts:
    """Words, and pairs of neighbouring words."""
    words, found, owners = _words(texts)
    first = np.flatnonzero(owners[1:] == owners[:-1])
    pairs, pair = np.unique(found[first] * np.int64(len(words)) + found[first + 1], False, True)
    left, right = (words.gather(side) for side in np.divmod(pairs, max(len(words), 1)))
    terms = pl.concat([words, left + " " + right])
    order = terms.arg_sort()
    rank = np.empty(len(terms), np.int32)
    rank[order.to_numpy()] = np.arange(len(terms))
    held = rank[np.concatenate([found, len(words) + pair])]
    shape = (len(texts) + 1, len(terms))
    return Counts(terms.gather(order), _tally(np.append(owners, owners[first]), held, shape))


@remembered
def _count_pieces(texts: pl.Series) -> Counts:
    """Runs of characters within words. Each distinct word is cut up once."""
    words, found, owners = _words(texts)
    padded = " " + words.str.head(LONGEST_WORD) + " "
    lengths = padded.str.len_chars().to_numpy().astype(np.intp)
    cuts = []
    for size in PIECE_LENGTHS:
        count = np.maximum(lengths - size + 1, 0)
        word = np.arange(len(words), dtype=np.int32).repeat(count)
        start = np.arange(len(word)) - (count.cumsum() - count).repeat(count)
        cuts.append((word, padded.gather(word).str.slice(pl.Series(start), size)))
    pieces, piece = distinct_codes(pl.concat([cut for _, cut in cuts]))
    in_words = _tally(np.concatenate([word for word, _ in cuts]), piece, (len(words), len(pieces)))
    matrix = _tally(owners, found, (len(texts) + 1, len(words))) @ in_words
    matrix.sort_indices()
    return Counts(pieces, matrix)


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


_COUNT = {"word": _count_words, "piece": _count_pieces}
