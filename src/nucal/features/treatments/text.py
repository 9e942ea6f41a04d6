"""Free text in three parts, which the labels weigh: its wording, its meaning and its opening.

The wording is TF-IDF. Three-letter pieces match across word forms and misspellings, so they learn most from
a few labels on short texts. Words and pairs are more exact, and gain as texts lengthen and labels mount.
The meaning is the mean of English word vectors. The opening, that of the first few, tells a question's kind.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nucal.arrays import Array, Indices, Matrix, squared_norms
from nucal.features.treatments.base import Oddities, Sort, Worded, said_in, shares
from nucal.features.treatments.values import commonest
from nucal.messages import InputError, as_typed
from nucal.tables import cells
from nucal.tables.cells import Column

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
# Of the words of five letters or more, 0.5 to 0.85 are one token in English prose, and under 0.3 in German.
_LONG_WORD, _ENGLISH = r"^\pL{5,}$", 0.4
_CENTRE_ROWS = 10  # The mean of so few texts is only half taken for what all texts share.
_MOST_CHARACTERS = 2**22  # Of a sample.
_ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True, eq=False)
class WordVectors:
    table: Array  # (tokens, WIDTH). A token that says little, such as "the", has a short vector.
    tokenizer: Any
    digest: str

    def tokens_in(self, words: Column) -> Matrix:
        """Return how often each case-folded word has each token. A name has fewer with its capital."""

        def ids(word: str) -> Any:
            return self.tokenizer.encode(word[:_LONGEST_WORD], add_special_tokens=False).ids

        found = [min(ids(word), ids(word.capitalize()), key=len) for word in words.to_pylist()]
        tokens, rows = _flat(pa.array(found, pa.list_(pa.int32())))
        return _counted(tokens, rows, len(words), np.arange(len(self.table), dtype=np.int32))[0]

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


class _Words:
    """The words of some texts. Pieces and terms are counted if they are `known`, by default all of them."""

    def __init__(self, column: Column) -> None:
        self.flat, self.rows = words_of(column)
        self.counts, self.distinct = _counted(self.flat, self.rows, len(column))

    def pieces(self, known: Sequence[str] | None = None) -> tuple[Matrix, Column]:
        lists = pa.array(map(_pieces, self.distinct.to_pylist()), pa.list_(cells.TEXT))
        by_word, pieces = _counted(*_flat(lists), len(lists), known)
        return self.counts @ by_word, pieces

    def terms(self, known: Sequence[str] | None = None) -> tuple[Matrix, Column]:
        firsts = np.flatnonzero(self.rows[:-1] == self.rows[1:])
        space = pa.scalar(" ", cells.TEXT)
        pairs = pc.binary_join_element_wise(self.flat.take(firsts), self.flat.take(firsts + 1), space)
        rows = np.append(self.rows, self.rows[firsts])
        return _counted(pa.concat_arrays([self.flat, pairs]), rows, self.counts.shape[0], known)

    def openings(self) -> Matrix:
        """Return the weight of each distinct word in each text's opening."""
        places = np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)
        first = np.flatnonzero(places < _OPENING_WORDS)
        columns = pc.index_in(self.flat.take(first), self.distinct).to_numpy()
        entries = _OPENING_FALL ** places[first], (self.rows[first], columns)
        return sparse.csr_array(entries, shape=self.counts.shape)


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

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.pieces) + len(self.terms):  # Format 1 states no array's shape.
            raise ValueError("its arrays do not fit together")

    @classmethod
    def of(cls, name: str, sample: Column, turns: str) -> Self | str:
        sample = sample[:: stride([sample])]
        words = _Words(said_in(sample, turns))
        if not len(words.flat):
            return "holds no words"
        counts, found = words.pieces()
        pieces = commonest(dict(zip(found.to_pylist(), counts.sum(axis=0), strict=True)), MOST_PIECES)
        counts, terms = words.terms()
        with_term = _rows_with(counts)
        ranked = pc.sort_indices(
            pa.table({"rows": with_term, "term": terms}), [("rows", "descending"), ("term", "ascending")]
        ).to_numpy()
        kept = ranked[: min(MOST_TERMS, (with_term > 1).sum())]  # A term of one row links it to no other.
        rows_with = np.append(_rows_with(words.pieces(pieces)[0]), with_term[kept])
        weights = 1 + np.log((1 + len(sample)) / (1 + rows_with))
        values_per_row = int(rows_with.sum()) // len(sample) + 1
        text = cls(name, pieces, tuple(terms.take(kept).to_pylist()), weights, values_per_row, turns=turns)
        vectors = word_vectors()
        tokens = vectors.tokens_in(words.distinct)
        if not _is_english(words, tokens.sum(axis=1)):
            return text
        centre = directions(vectors.sums(words.counts @ tokens)).sum(axis=0) / (len(sample) + _CENTRE_ROWS)
        return replace(text, digest=vectors.digest, centre=centre)

    @property
    def row_values(self) -> int:
        return self.values_per_row + (WIDTH + _OPENING_WIDTH) * bool(self.digest)

    @property
    def parts(self) -> Indices:
        widths = len(self.pieces), len(self.terms), WIDTH, _OPENING_WIDTH
        return np.repeat([1, 2, 3, 4], widths) if self.digest else super().parts

    def features(self, column: Column, first_row: int) -> Matrix:
        words = _Words(said_in(column, self.turns))
        by_piece = _tf_idf(words.pieces(self.pieces)[0], self.weights[: len(self.pieces)])
        by_term = _tf_idf(words.terms(self.terms)[0], self.weights[len(self.pieces) :])
        wording = _mixed([by_piece, by_term], [1 - _TERM_SHARE, _TERM_SHARE])
        if not self.digest:
            return wording
        if (vectors := word_vectors()).digest != self.digest:
            raise InputError(
                "The installed wordllama has other word vectors than this model was fitted with. "
                "Install the version that was used, or fit again."
            )
        by_word = vectors.sums(vectors.tokens_in(words.distinct))
        meanings = directions(directions(words.counts @ by_word), self.centre)
        openings = directions(words.openings() @ directions(by_word[:, :_OPENING_WIDTH]))
        return _mixed([wording, meanings, openings], _SHARES)

    def oddities(self, column: Column) -> Oddities:
        counts, pieces = _Words(said_in(column, self.turns)).pieces()
        known = counts @ cells.flags(pc.is_in(pieces, cells.from_texts(self.pieces)))
        is_new = ~cells.is_blank(column) & (known <= _FEW_KNOWN * counts.sum(axis=1))
        return super().oddities(column) | {"new": is_new}

    def profiled(self, sample: Column) -> dict[Sort, float]:
        return shares(super().oddities(sample)) | {"new": _STRANGE_BY_CHANCE}

    def advice(self) -> str:
        """Return the sentence that offers a sentence model."""
        which = "A" if self.digest else "If the texts are prose, a multilingual"
        option = as_typed({"embed": _ENGLISH_MODEL if self.digest else _MULTILINGUAL_MODEL})
        return f'{which} sentence model would likely do better: pip install ".[embed]", and add {option}.'

    def feature_names(self) -> list[str]:
        pieces = (f"{self.name}:{piece.replace(' ', '_')}" for piece in self.pieces)
        widths = {"meaning": WIDTH, "opening": _OPENING_WIDTH} if self.digest else {}
        vectors = (f"{self.name}:{part}[{place}]" for part in widths for place in range(widths[part]))
        return [*pieces, *(f"{self.name}:[{term}]" for term in self.terms), *vectors]

    def detail(self) -> str:
        detail = f"TF-IDF of {len(self.pieces):,} pieces of words and {len(self.terms):,} words and pairs"
        return detail + ", with word vectors" * bool(self.digest) + ", of the chats' turns" * bool(self.turns)


def stride(sample: Iterable[Column]) -> int:
    """Return how many of a sample's rows one should stand for, as counting long texts takes much memory."""
    size = sum(pc.sum(pc.utf8_length(cells.as_text(column))).as_py() or 0 for column in sample)
    return 1 + int(size) // _MOST_CHARACTERS


def _is_english(words: _Words, sizes: Array) -> bool:
    """Judge by each distinct word's size in tokens."""
    is_long = cells.flags(pc.match_substring_regex(words.distinct, _LONG_WORD))
    counts = words.counts.sum(axis=0)[is_long]
    return bool(counts @ (sizes[is_long] == 1) > _ENGLISH * counts.sum())


def directions(rows: Array, centre: Any = 0.0) -> Array:
    """Return unit vectors from the centre. A row of zeros says nothing, and stays as it is."""
    rows = (rows - centre) * rows.any(axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9))


def words_of(column: Column) -> tuple[Column, Array]:
    """Return every word in order, case-folded, and the row that each is in."""
    texts = [unicodedata.normalize("NFKC", text).casefold() for text in cells.strings(column)]
    words, rows = _flat(pc.split_pattern_regex(cells.from_texts(texts), _BETWEEN_WORDS))
    filled = cells.flags(pc.not_equal(words, ""))
    return words.filter(filled), rows[filled]


def _flat(lists: Column) -> tuple[Column, Array]:
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def _counted(items: Column, rows: Array, height: int, known: Any = None) -> tuple[Matrix, Column]:
    """Return how often each row has each `known` item (by default, any that occurs), and those items."""
    known = pc.unique(items) if known is None else pa.array(known, items.type)
    places = pc.index_in(items, known).fill_null(-1).to_numpy()
    found = places >= 0
    entries = np.ones(found.sum()), (rows[found].astype(np.int32), places[found])
    return sparse.csr_array(entries, shape=(height, len(known))), known


def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    sizes = (1, 2) if UNSPACED.search(word) else (3,)
    pieces = (padded[i : i + size] for size in sizes for i in range(len(padded) - size + 1))
    return [piece for piece in pieces if not piece.isspace()]


def _rows_with(counts: Matrix) -> Array:
    return np.bincount(counts.indices, minlength=counts.shape[1])


def _tf_idf(counts: Matrix, weights: Array) -> Matrix:
    counts.sum_duplicates()
    counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
    return _unit_rows(counts)


def _mixed(parts: Sequence[Matrix], shares: Sequence[float]) -> Matrix:
    """Set parts of unit length side by side, each with its share of the squared length."""
    scaled = [sparse.csr_array(part) * share**0.5 for part, share in zip(parts, shares, strict=True)]
    return _unit_rows(sparse.hstack(scaled, format="csr"))


def _unit_rows(scores: Matrix) -> Matrix:
    scores.data /= np.repeat(np.sqrt(squared_norms(scores)), np.diff(scores.indptr))
    return scores
