"""Free text, as TF-IDF of the three-letter pieces of its words.

Pieces match across word forms and misspellings, so they learn more from few labels than words do.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nucal.arrays import Array, Matrix, squared_norms
from nucal.features.treatments.base import ColumnReport, Treatment, left_out
from nucal.features.treatments.categories import commonest
from nucal.tables import cells
from nucal.tables.cells import Column

MOST_PIECES = 30_000
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_BETWEEN_WORDS = r"[^\pL\pN\pM\p{So}]+"


def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    sizes = (1, 2) if UNSPACED.search(word) else (3,)
    pieces = (padded[i : i + size] for size in sizes for i in range(len(padded) - size + 1))
    return [piece for piece in pieces if not piece.isspace()]


def _words(column: Column) -> tuple[Matrix, list[str]]:
    """Return how often each row has each word, and the words."""
    texts = [unicodedata.normalize("NFKC", text).casefold() for text in cells.as_text(column).to_pylist()]
    split = pc.split_pattern_regex(pa.array(texts, cells.TEXT), _BETWEEN_WORDS)
    coded = split.flatten().dictionary_encode()
    words = coded.dictionary.to_pylist()
    arrays = np.ones(len(coded)), np.array(coded.indices), np.array(split.offsets)
    return sparse.csr_array(arrays, shape=(len(texts), len(words))), words


def _piece_counts(word_counts: Matrix, words: Sequence[str], pieces: Sequence[str]) -> Matrix:
    places = {piece: place for place, piece in enumerate(pieces)}
    found = [[places[piece] for piece in _pieces(word) if piece in places] for word in words]
    starts = np.cumsum([0, *map(len, found)], dtype=np.int32)
    columns = np.array([place for word in found for place in word], np.int32)
    by_word = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(words), len(pieces)))
    counts = word_counts @ by_word
    counts.sum_duplicates()
    return counts


@dataclass(frozen=True, eq=False)
class Text(Treatment):
    """Rows have unit length, so that a text counts as much as one other column."""

    pieces: tuple[str, ...]
    weights: Array
    pieces_per_row: int

    is_sparse = True
    most_rows = 2**13

    @classmethod
    def of(cls, name: str, sample: Column) -> "Text | ColumnReport":
        word_counts, words = _words(sample)
        totals: Counter[str] = Counter()
        for word, count in zip(words, np.bincount(word_counts.indices).tolist(), strict=True):
            for piece in _pieces(word):
                totals[piece] += count
        if not (pieces := commonest(totals, MOST_PIECES)):
            return left_out(name, "holds no words")
        counts = _piece_counts(word_counts, words, pieces)
        rows_with = np.bincount(counts.indices, minlength=len(pieces))
        return cls(
            name, pieces, 1 + np.log((1 + len(sample)) / (1 + rows_with)), counts.nnz // len(sample) + 1
        )

    @property
    def row_values(self) -> int:
        return self.pieces_per_row

    def features(self, column: Column, first_row: int) -> Matrix:
        scores = _piece_counts(*_words(column), self.pieces)
        scores.data = (1 + np.log(scores.data)) * self.weights[scores.indices]
        scores.data /= np.repeat(np.sqrt(squared_norms(scores)), np.diff(scores.indptr))
        return scores

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{piece.replace(' ', '_')}" for piece in self.pieces]

    def report(self) -> ColumnReport:
        return ColumnReport(self.name, "text", f"TF-IDF of {len(self.pieces):,} pieces of words")
