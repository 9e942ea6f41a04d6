"""The views of a pool on which a search for a class learns. Their kernels, each times its weight, add up.

The terms of text are the stems, pairs of stems and four-letter pieces of all text columns together. They are
hashed and not listed, since the word that marks a rare class may be in no sample of the pool.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa
from scipy import sparse

from nucal.arrays import Array, Matrix, squared_norms
from nucal.features.encoded import Encoded
from nucal.features.treatments.base import Treatment
from nucal.features.treatments.embedded import Sentence
from nucal.features.treatments.text import UNSPACED, directions, flat_words, stride, tokens
from nucal.kernels import Gaussian, Kernel
from nucal.kernels.base import diagonal
from nucal.kernels.binding import bind
from nucal.kernels.distances import median_distance
from nucal.pools import ArrayPool, Pool, sample_rows
from nucal.pools.blocks import derived_pool
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable, on_columns
from nucal.wording import announce

_STEM_LETTERS = 6
_STEMS, _PAIRS, _PIECES = 2**19, 2**19, 2**18  # Hash buckets, side by side.
_WIDTH = _STEMS + _PAIRS + _PIECES
_FAMILIES = (slice(0, _STEMS + _PAIRS), slice(_STEMS + _PAIRS, _WIDTH))
_FAMILY_WEIGHTS = (1.0, 0.5)
_MOST_REPEATS = 3  # A word of a short column, such as a title, counts up to this many times.
_PIVOT = 0.7  # Rows are divided by this power of their length, so that a bare title does not outweigh.

_SAMPLE_ROWS = 10_000
_BLOCK_ROWS = 2**9
_BAND_WIDTH = 0.35  # In median distances.
_TOPICS = 20
_TOPIC_BAND_WIDTH = 0.7
_BESIDE_WORDS, _MEANING = 0.12, 0.07  # Where there is text: the weights of the other views.


@dataclass(frozen=True, eq=False)
class Terms:
    """Sublinear TF-IDF with pivoted length normalisation."""

    repeats: dict[str, float]  # By column.
    rarity: Array  # (_WIDTH,) inverse document frequencies.
    typical: tuple[float, ...] = (1.0, 1.0)  # The median length of each family's vector.

    @classmethod
    def of(cls, sample: Mapping[str, Column]) -> "Terms":
        counts = {name: _counts(column) for name, column in sample.items()}
        sizes = {name: max(found[:, :_STEMS].sum(), 1) for name, found in counts.items()}
        repeats = {n: min(np.sqrt(max(sizes.values()) / size), _MOST_REPEATS) for n, size in sizes.items()}
        together = reduce(add, (repeats[name] * found for name, found in counts.items()))
        rows_with = np.bincount(together.indices, minlength=_WIDTH)
        terms = cls(repeats, (1 + np.log((1 + together.shape[0]) / (1 + rows_with))).astype(np.float32))
        lengths = (np.sqrt(squared_norms(part)) for part in terms._families(together))
        return replace(terms, typical=tuple(np.median(n[n > 0]) if n.any() else 1.0 for n in lengths))

    def features(self, columns: Mapping[str, Column]) -> Matrix:
        together = reduce(add, (self.repeats[name] * _counts(column) for name, column in columns.items()))
        parts = self._families(together)
        for part, weight, typical in zip(parts, _FAMILY_WEIGHTS, self.typical, strict=True):
            lengths = np.sqrt(squared_norms(part)) ** _PIVOT * typical ** (1 - _PIVOT)
            part.data *= np.sqrt(weight) / np.repeat(lengths, np.diff(part.indptr))
        return sparse.hstack(parts, format="csr", dtype=np.float32)

    def knows(self, row: Matrix) -> bool:
        """Tell whether the sample held any stem of this row of features, or a third of its pieces."""
        is_seen = self.rarity[row.indices] < self.rarity.max()
        pieces = is_seen[row.indices >= _STEMS + _PAIRS]
        return bool(is_seen[row.indices < _STEMS].any() or 3 * pieces.sum() > len(pieces))

    def _families(self, counts: Matrix) -> list[Matrix]:
        scores = counts.copy()
        scores.data = (1 + np.log(scores.data)) * self.rarity[scores.indices]
        return [scores[:, family] for family in _FAMILIES]


def _counts(column: Column) -> Matrix:
    """Return how often each row has each term."""
    flat, rows = flat_words(tokens(column))
    coded, rows = flat.dictionary_encode(), rows.astype(np.int32)
    words, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    stems = np.array([_hashed(word[:_STEM_LETTERS]) for word in words], np.int64)[codes]
    adjacent = rows[1:] == rows[:-1]
    pairs = (stems[:-1] * 1_000_003 + stems[1:])[adjacent] % _PAIRS
    places = np.concatenate([stems % _STEMS, _STEMS + pairs]).astype(np.int32)
    counts = _tallied(np.concatenate([rows, rows[1:][adjacent]]), places, (len(column), _WIDTH))

    pieces = [[_hashed(piece) % _PIECES for piece in _pieces(word)] for word in words]
    owners = np.repeat(np.arange(len(words), dtype=np.int32), [len(found) for found in pieces])
    places = _STEMS + _PAIRS + np.array([place for found in pieces for place in found], np.int32)
    by_word = _tallied(owners, places, (len(words), _WIDTH))
    piece_counts = _tallied(rows, codes, (len(column), len(words))) @ by_word
    piece_counts.sort_indices()
    return counts + piece_counts


def _tallied(rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def _pieces(word: str) -> list[str]:
    if UNSPACED.search(word):
        return [*word, *map(str.__add__, word, word[1:])]
    return [f" {word} "[i : i + 4] for i in range(max(len(word) - 1, 1))]


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode())


@dataclass(frozen=True, eq=False)
class View:
    pool: Pool
    weight: float
    kernel: Kernel | None = None  # None for the plain inner product, which needs no matrix of pairs.
    described: Callable[[str], Matrix] | None = None  # Turns a description in words into a row.


def views_of(encoded: Encoded) -> list[View]:
    """Return the pool's views: its features, or for text its terms, topics, meaning and other columns."""
    return encoded.pool.kept(("search", encoded.given_kernel), partial(_views, encoded))


def _views(encoded: Encoded) -> list[View]:
    plan, table = encoded.plan, encoded.table
    names = [column.name for column in encoded.columns if column.treatment == "text"]
    if not names or encoded.given_kernel is not None:
        return [_kernel_view(encoded.pool, encoded.kernel, 1.0)]
    assert plan is not None
    assert isinstance(table, ColumnTable)
    rows = sample_rows(len(table), _SAMPLE_ROWS, np.random.default_rng(0))
    sample = table.take(rows, names)
    step = stride(sample.values())
    rows, sample = rows[::step], {name: column[::step] for name, column in sample.items()}
    sentences = [treatment for treatment in plan.treatments if isinstance(treatment, Sentence)]
    terms = Terms.of(sample)
    words = _derived(table, names, terms.features, sample)
    views = [View(words, 1.0, None, partial(_described_terms, terms, not sentences))]
    topics = _Topics.of(words.take(rows))
    in_topics = ArrayPool(np.concatenate(list(words.map(topics))))
    views.append(View(in_topics, _BESIDE_WORDS, Gaussian(_TOPIC_BAND_WIDTH)))
    if sentences:
        meaning = partial(_meaning, sentences, _meaning(sentences, 0.0, sample).mean(axis=0))
        described = partial(_described, meaning, names)
        views.append(View(_derived(table, names, meaning, sample), _MEANING, None, described))
    if others := tuple(treatment for treatment in plan.treatments if treatment.name not in names):
        rest = replace(plan, treatments=others, skip_bad_rows=True)  # Those were dealt with already.
        views.append(_kernel_view(rest.pool(table), rest.kernel, _BESIDE_WORDS))
    return views


def _kernel_view(pool: Pool, kernel: Kernel | None, weight: float) -> View:
    bound = bind(kernel or Gaussian(_BAND_WIDTH * median_distance(pool)), pool)
    sample = bound.pool.take(sample_rows(len(pool), 1000, np.random.default_rng(0)))
    return View(bound.pool, weight / (diagonal(bound.kernel, sample).mean() or 1.0), bound.kernel)


_Encode = Callable[[Mapping[str, Column]], Matrix]


def _derived(table: ColumnTable, names: list[str], encode: _Encode, sample: Mapping[str, Column]) -> Pool:
    few = encode({name: column[:100] for name, column in sample.items()})
    make = partial(on_columns, partial(_encoded_block, encode), names)
    return derived_pool(table.blocks_of(names), make, _BLOCK_ROWS, few.shape[1], few.size // few.shape[0] + 1)


def _encoded_block(encode: _Encode, block: cells.Block, _first_row: int) -> Matrix:
    return encode({name: cells.column_of(block, name) for name in block.column_names})


def _described(encode: _Encode, names: Sequence[str], description: str) -> Matrix:
    row = encode(dict.fromkeys(names, pa.array([description], cells.TEXT)))
    return row / (np.sqrt(squared_norms(row)[0]) or 1.0)


def _described_terms(terms: Terms, is_alone: bool, description: str) -> Matrix:
    row = _described(terms.features, list(terms.repeats)[:1], description)
    if is_alone and not terms.knows(row):
        announce([f"No word of the description {description!r} was seen in the pool. Use its own words."])
    return row


def _meaning(sentences: Sequence[Treatment], centre: Array | float, columns: Mapping[str, Column]) -> Array:
    """Return one unit vector for a row's sentence vectors, less what all rows share."""
    summed = reduce(add, (each.features(columns[each.name], 0) for each in sentences))
    return directions(directions(summed), centre)


@dataclass(frozen=True, eq=False)
class _Topics:
    """Latent semantic analysis: a row's direction among the leading principal components of the terms."""

    terms: Array  # Those that several rows of the sample share.
    axes: Array  # (terms, topics)
    centre: Array

    @classmethod
    def of(cls, sample: Matrix) -> "_Topics":
        terms = np.flatnonzero(np.bincount(sample.indices, minlength=_WIDTH) > 1)
        X = sample[:, terms]
        spanning = np.random.default_rng(0).standard_normal((X.shape[0], 2 * _TOPICS), np.float32)
        for _ in range(3):  # Subspace iteration on the centred rows.
            spanning = X @ (X.T @ (spanning - spanning.mean(axis=0)))
            spanning = np.linalg.qr(spanning - spanning.mean(axis=0))[0]
        axes = np.linalg.svd(X.T @ (spanning - spanning.mean(axis=0)), full_matrices=False)[0][:, :_TOPICS]
        axes = axes if axes.size else np.zeros((len(terms), 1), np.float32)
        return cls(terms, axes, (X @ axes).mean(axis=0))

    def __call__(self, block: Matrix, _first_row: int) -> Array:
        return directions(block[:, self.terms] @ self.axes, self.centre)
