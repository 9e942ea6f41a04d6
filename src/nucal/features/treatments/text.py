"""Free text in three parts, which the labels weigh: its wording, its meaning and its opening.

The wording is TF-IDF. Three-letter pieces match across word forms and misspellings, so they learn most from
a few labels on short texts. Words and pairs are more exact, and gain as texts lengthen and labels mount.
The meaning is the mean of English word vectors. The opening, that of the first few, tells a question's kind.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.errors import InputError
from nucal.features.treatments.base import (
    NEW,
    ColumnReport,
    Worded,
    left_out,
    shares,
    turns_to_read,
    words_of,
)
from nucal.features.treatments.categories import commonest
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.wording import as_typed

WIDTH = 256
_FILES = "weights/l2_supercat_256.safetensors", "tokenizers/l2_supercat_tokenizer_config.json"
_LONGEST_WORD = 40

MOST_PIECES = 30_000
MOST_TERMS = 50_000
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_BETWEEN_WORDS = r"[^\pL\pN\pM\p{So}]+"
_FEW_KNOWN = 0.25  # A text with no more of its pieces in the vocabulary is in another script or code.
_STRANGE_BY_CHANCE = 0.1
_TERM_SHARE = 0.4  # Of the wording's squared length.
_SHARES = 0.49, 0.49, 0.02  # Of a row's. The opening counts for little until the labels ask for it.
_OPENING_WIDTH, _OPENING_WORDS, _OPENING_FALL = 64, 4, 0.6  # The vectors' first numbers say the most.
# Of the words of so many letters, 0.5 to 0.85 are one token in English prose, and under 0.3 in German.
_LONG_WORD, _ENGLISH = 5, 0.4
_CENTRE_ROWS = 10  # The mean of so few texts is only half taken for what all texts share.
_MOST_CHARACTERS = 2**22  # Of a sample.
_ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True, eq=False)
class WordVectors:
    table: Array  # (tokens, WIDTH). A token that says little, such as "the", has a short vector.
    tokenizer: Any
    digest: str

    def tokens_in(self, words: list[str]) -> Matrix:
        """Return how often each case-folded word has each token. A name has fewer with its capital."""
        spellings = [form[:_LONGEST_WORD] for word in words for form in (word, word.capitalize())]
        ids = [self.tokenizer.encode(form, add_special_tokens=False).ids for form in spellings]
        found = [min(pair, key=len) for pair in zip(ids[::2], ids[1::2], strict=True)]
        columns = np.array([token for word in found for token in word], np.int32)
        starts = np.cumsum([0, *map(len, found)], dtype=np.int32)
        return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(words), len(self.table)))

    def sums(self, counts: Matrix) -> Array:
        """Return the sum of each row's vectors, from (rows, tokens) counts."""
        used = np.unique(counts.indices)
        return np.asarray(counts[:, used] @ self.table[used].astype(np.float64))


@cache
def word_vectors() -> WordVectors:
    """Read the files of the `wordllama` wheel. Importing it would set up logging, and load much else."""
    from safetensors.numpy import load
    from tokenizers import Tokenizer

    spec = find_spec("wordllama")
    if not (spec and spec.origin):
        raise InputError('Text needs the package wordllama. In your clone of nucal: pip install "."')
    weights, description = (Path(spec.origin).parent / name for name in _FILES)
    tokenizer = Tokenizer.from_file(str(description))
    content = weights.read_bytes()
    return WordVectors(
        load(content)["embedding.weight"],
        tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer,  # As of tokenizers 1.0.
        hashlib.sha256(content).hexdigest(),
    )


def fitted_vectors(digest: str) -> WordVectors:
    """Return the vectors that a treatment was fitted with."""
    if word_vectors().digest != digest:
        raise InputError(
            "The installed wordllama has other word vectors than this model was fitted with. "
            "Install the version that was used, or fit again."
        )
    return word_vectors()


@dataclass(frozen=True, eq=False)
class Text(Worded):
    """Rows have unit length, so that a text counts as much as one other column."""

    pieces: tuple[str, ...]
    terms: tuple[str, ...]  # Words, and pairs of neighbouring words.
    weights: Array  # The inverse document frequency of each piece, then of each term.
    values_per_row: int
    digest: str = ""  # Of the word vectors. Early saved models, and texts that are not English, have none.
    centre: Array | None = None  # The mean of the meanings.

    is_sparse = True
    most_rows = 2**9

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.pieces) + len(self.terms):  # Format 1 states no array's shape.
            raise ValueError("its arrays do not fit together")

    @classmethod
    def of(cls, name: str, sample: Column) -> "Text | ColumnReport":
        sample = sample[:: stride([sample])]
        texts = tokens(words_of(sample, turns := turns_to_read(sample)))
        word_counts, words = counted(*flat_words(texts), len(texts))
        totals: Counter[str] = Counter()
        for word, count in zip(words.to_pylist(), word_counts.sum(axis=0).tolist(), strict=True):
            for piece in _pieces(word):
                totals[piece] += int(count)
        if not (pieces := commonest(totals, MOST_PIECES)):
            return left_out(name, "holds no words")
        with_piece = _rows_with(word_counts @ _pieces_in(words, pieces))
        term_counts, terms = counted(*words_and_pairs(texts), len(texts))
        with_term = _rows_with(term_counts)
        ranked = pc.sort_indices(
            pa.table({"rows": with_term, "term": terms}), [("rows", "descending"), ("term", "ascending")]
        ).to_numpy()
        kept = ranked[: min(MOST_TERMS, (with_term > 1).sum())]  # A term of one row links it to no other.
        rows_with = np.concatenate([with_piece, with_term[kept]])
        weights = 1 + np.log((1 + len(sample)) / (1 + rows_with))
        values_per_row = int(rows_with.sum()) // len(sample) + 1
        text = cls(name, pieces, tuple(terms.take(kept).to_pylist()), weights, values_per_row, turns=turns)
        vectors = word_vectors()
        in_words = vectors.tokens_in(words.to_pylist())
        if not _is_english(words, word_counts.sum(axis=0), in_words.sum(axis=1)):
            return text
        centre = directions(vectors.sums(word_counts @ in_words)).sum(axis=0) / (len(texts) + _CENTRE_ROWS)
        return replace(text, digest=vectors.digest, centre=centre)

    @property
    def row_values(self) -> int:
        return self.values_per_row + (WIDTH + _OPENING_WIDTH) * bool(self.digest)

    @property
    def parts(self) -> Indices:
        widths = len(self.pieces), len(self.terms), WIDTH, _OPENING_WIDTH
        return np.repeat([1, 2, 3, 4], widths) if self.digest else super().parts

    def features(self, column: Column, first_row: int) -> Matrix:
        texts = tokens(self.words(column))
        word_counts, words = counted(*flat_words(texts), len(texts))
        term_counts, _ = counted(*words_and_pairs(texts), len(texts), pa.array(self.terms, cells.TEXT))
        by_piece = _tf_idf(word_counts @ _pieces_in(words, self.pieces), self.weights[: len(self.pieces)])
        by_term = _tf_idf(term_counts, self.weights[len(self.pieces) :])
        parts = [by_piece * (1 - _TERM_SHARE) ** 0.5, by_term * _TERM_SHARE**0.5]
        wording = _unit_rows(sparse.hstack(parts, format="csr"))
        if not self.digest:
            return wording
        parts = [wording, *map(sparse.csr_array, self._vectors(texts))]
        shared = [part * share**0.5 for part, share in zip(parts, _SHARES, strict=True)]
        return _unit_rows(sparse.hstack(shared, format="csr"))

    def _vectors(self, texts: Column) -> tuple[Array, Array]:
        """Return the unit vectors of each text's meaning and opening, or zeros if it has no words."""
        vectors, (flat, rows) = fitted_vectors(self.digest), flat_words(texts)
        counts, words = counted(flat, rows, len(texts))
        by_word = vectors.sums(vectors.tokens_in(words.to_pylist()))
        meanings = directions(counts @ by_word)
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        first = np.flatnonzero(places < _OPENING_WORDS)
        columns = pc.index_in(flat.take(first), words).to_numpy()
        entries = _OPENING_FALL ** places[first], (rows[first], columns)
        openings = sparse.csr_array(entries, shape=counts.shape) @ directions(by_word[:, :_OPENING_WIDTH])
        return directions(meanings, self.centre), directions(openings)

    def oddities(self, column: Column) -> dict[str, Array]:
        texts = tokens(self.words(column))
        counts, words = counted(*flat_words(texts), len(texts))
        known = (counts @ _pieces_in(words, self.pieces)).sum(axis=1)
        every = counts @ np.array([len(_pieces(word)) for word in words.to_pylist()])
        return super().oddities(column) | {NEW: ~cells.is_blank(column) & (known <= _FEW_KNOWN * every)}

    def profiled(self, sample: Column) -> dict[str, float]:
        return shares(super().oddities(sample)) | {NEW: _STRANGE_BY_CHANCE}

    def advice(self) -> str:
        """Return the sentence that offers a sentence model."""
        opening = (
            "A sentence model" if self.digest else "If the texts are prose, a multilingual sentence model"
        )
        option = as_typed({"embed": _ENGLISH_MODEL if self.digest else _MULTILINGUAL_MODEL})
        return f'{opening} would likely do better: pip install ".[embed]", and add {option}.'

    def feature_names(self) -> list[str]:
        pieces = (f"{self.name}:{piece.replace(' ', '_')}" for piece in self.pieces)
        widths = {"meaning": WIDTH, "opening": _OPENING_WIDTH} if self.digest else {}
        vectors = (f"{self.name}:{part}[{place}]" for part in widths for place in range(widths[part]))
        return [*pieces, *(f"{self.name}:[{term}]" for term in self.terms), *vectors]

    def report(self) -> ColumnReport:
        detail = f"TF-IDF of {len(self.pieces):,} pieces of words and {len(self.terms):,} words and pairs"
        detail += ", with word vectors" * bool(self.digest) + ", of the chats' turns" * bool(self.turns)
        return ColumnReport(self.name, "text", detail)


def stride(sample: Iterable[Column]) -> int:
    """Return how many of a sample's rows one should stand for, as counting long texts takes much memory."""
    size = sum(pc.sum(pc.utf8_length(cells.as_text(column))).as_py() or 0 for column in sample)
    return 1 + int(size) // _MOST_CHARACTERS


def _is_english(words: Column, counts: Array, sizes: Array) -> bool:
    """Judge by each distinct word's count, and its size in tokens."""
    is_long = (pc.utf8_length(words).to_numpy() >= _LONG_WORD) & cells.flags(pc.utf8_is_alpha(words))
    return bool(counts[is_long & (sizes == 1)].sum() > _ENGLISH * counts[is_long].sum())


def directions(rows: Array, centre: Any = 0.0) -> Array:
    """Return unit vectors from the centre. A row of zeros says nothing, and stays as it is."""
    rows = (rows - centre) * rows.any(axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9))


def tokens(column: Column) -> Column:
    """Return a list for each row: its words in order, case-folded. Either end may be an empty string."""
    texts = [unicodedata.normalize("NFKC", text).casefold() for text in cells.strings(column)]
    return pc.split_pattern_regex(pa.array(texts, cells.TEXT), _BETWEEN_WORDS)


def words_and_pairs(texts: Column) -> tuple[Column, Array]:
    """Return every word of `tokens`' lists and every pair of neighbours, and the row that each is in."""
    words, rows = flat_words(texts)
    firsts = np.flatnonzero(rows[:-1] == rows[1:])
    space = pa.scalar(" ", cells.TEXT)
    pairs = pc.binary_join_element_wise(words.take(firsts), words.take(firsts + 1), space)
    return pa.concat_arrays([words, pairs]), np.concatenate([rows, rows[firsts]])


def counted(terms: Column, rows: Array, height: int, known: Column | None = None) -> tuple[Matrix, Column]:
    """Return how often each row has each `known` term (by default, any that occurs), and those terms."""
    known = pc.unique(terms) if known is None else known
    places = pc.index_in(terms, known).fill_null(-1).to_numpy()
    found = places >= 0
    entries = np.ones(found.sum()), (rows[found].astype(np.int32), places[found])
    return sparse.csr_array(entries, shape=(height, len(known))), known


def flat_words(texts: Column) -> tuple[Column, Array]:
    """Return every word of `tokens`' lists, and the row that each is in."""
    words = texts.flatten()
    filled = cells.flags(pc.not_equal(words, ""))
    return words.filter(pa.array(filled)), pc.list_parent_indices(texts).to_numpy()[filled]


def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    sizes = (1, 2) if UNSPACED.search(word) else (3,)
    pieces = (padded[i : i + size] for size in sizes for i in range(len(padded) - size + 1))
    return [piece for piece in pieces if not piece.isspace()]


def _pieces_in(words: Column, pieces: Sequence[str]) -> Matrix:
    """Return how often each word has each piece."""
    places = {piece: place for place, piece in enumerate(pieces)}
    found = [[places[piece] for piece in _pieces(word) if piece in places] for word in words.to_pylist()]
    starts = np.cumsum([0, *map(len, found)], dtype=np.int32)
    columns = np.array([place for word in found for place in word], np.int32)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(words), len(pieces)))


def _rows_with(counts: Matrix) -> Array:
    return np.bincount(counts.indices, minlength=counts.shape[1])


def _tf_idf(counts: Matrix, weights: Array) -> Matrix:
    counts.sum_duplicates()
    counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
    return _unit_rows(counts)


def _unit_rows(scores: Matrix) -> Matrix:
    scores.data /= np.repeat(np.sqrt(squared_norms(scores)), np.diff(scores.indptr))
    return scores
