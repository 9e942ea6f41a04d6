"""Scores for one class against all others, by weighted kernel ridge on several views of the pool.

The examples together weigh 25 times as much as the other labels, which weigh little. So the score stays near
the difference of the two means, which is what few examples can support, but leans towards the odd examples.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from nucal.arrays import Array, Indices, Matrix, slices, squared_norms, stack, used_columns
from nucal.features.encoded import Encoded
from nucal.features.treatments.base import Treatment
from nucal.features.treatments.embedded import Sentence
from nucal.features.treatments.text import UNSPACED, directions, stride, words_of
from nucal.kernels.base import Gaussian, Kernel, diagonal, gram
from nucal.kernels.binding import bind
from nucal.kernels.distances import median_distance
from nucal.messages import announce
from nucal.pools import ArrayPool, Pool, derived_pool, sample_rows
from nucal.progress import track
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable, on_columns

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

_EXAMPLES_WEIGHT, _OTHERS_WEIGHT = 0.5, 0.02  # Shared among them, for each label in all.
_BACKGROUND = 10  # The pool's mean counts as this many labels of other classes.
_BACKGROUND_ROWS = 2000
_KERNEL_VALUES = 3 * 10**8  # So many are allowed for a large pool, which limits the centres.
_CENTRES = 300, 1000
_BLOCK_PAIRS = 2**21


@dataclass(frozen=True, eq=False)
class Terms:
    """Sublinear TF-IDF with pivoted length normalisation, of all text columns together.

    The terms are stems, pairs of stems and four-letter pieces. They are hashed and not listed, since the word
    that marks a rare class may be in no sample of the pool.
    """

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
    flat, rows = words_of(column)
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
    """The kernels of a pool's views, each times its weight, add up."""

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
    views.append(View(_topics(words, rows), _BESIDE_WORDS, Gaussian(_TOPIC_BAND_WIDTH)))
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


def _topics(words: Pool, rows: Indices) -> Pool:
    """Latent semantic analysis: each row's direction among the leading principal components of `rows`."""
    sample = words.take(rows)
    terms = np.flatnonzero(np.bincount(sample.indices, minlength=_WIDTH) > 1)  # Those that rows share.
    X = sample[:, terms]
    spanning = np.random.default_rng(0).standard_normal((X.shape[0], 2 * _TOPICS), np.float32)
    for _ in range(3):  # Subspace iteration on the centred rows.
        spanning = X @ (X.T @ (spanning - spanning.mean(axis=0)))
        spanning = np.linalg.qr(spanning - spanning.mean(axis=0))[0]
    axes = np.linalg.svd(X.T @ (spanning - spanning.mean(axis=0)), full_matrices=False)[0][:, :_TOPICS]
    axes = axes if axes.size else np.zeros((len(terms), 1), np.float32)
    centre = (X @ axes).mean(axis=0)
    return ArrayPool(stack(list(words.map(lambda block, _: directions(block[:, terms] @ axes, centre)))))


def class_scores(
    views: Sequence[View], rows: Indices, is_sought: Array, description: str | None, rng: np.random.Generator
) -> Array:
    """Score every row of the pool. A description counts as one more example; there must be one or other."""
    centres = _centres(is_sought, int(np.clip(_KERNEL_VALUES // len(views[0].pool), *_CENTRES)), rng)
    parts, scorers = zip(*(_design(view, rows, centres, description) for view in views), strict=True)
    is_example = is_sought if description is None else np.append(is_sought, True)
    examples, others = is_example.sum(), (~is_example).sum()
    weights = np.where(is_example, _EXAMPLES_WEIGHT / examples, _OTHERS_WEIGHT / max(others, 1))
    if others:
        duals = ridge_duals(parts, is_example, len(is_example) * weights)
    else:
        duals = np.full(examples, 1 / examples)
    # Labelled misses are few at first, and are those most like the examples. The pool's mean stands in.
    background = _BACKGROUND / (_BACKGROUND + others)
    duals = np.where(is_example, duals, (1 - background) * duals)
    return np.asarray(sum(scores(duals) for scores in scorers))


def ridge_duals(parts: Sequence[Matrix], targets: Array, weights: Array) -> Array:
    """Return a such that w = Xᵀa minimises Σ weightᵢ (xᵢ·w + b - targetᵢ)² + ‖w‖², for X the parts joined.

    Conjugate gradients need only products with X, so the cost is linear in the labels.
    """
    roots = np.sqrt(weights)
    # Hashed terms leave most columns empty, and the products are quicker without those.
    parts = [used_columns(X) for X in parts]

    def centred(u: Array) -> Array:  # Projects out the intercept.
        return np.asarray(u - roots * (roots @ u) / weights.sum())

    def product(u: Array) -> Array:
        duals = roots * centred(u)
        return u + centred(roots * sum(X @ (X.T @ duals.astype(X.dtype)) for X in parts))

    operator = LinearOperator((len(roots), len(roots)), product, dtype=np.float64)
    return np.asarray(roots * centred(cg(operator, centred(roots * targets), rtol=3e-3, maxiter=100)[0]))


def _centres(is_sought: Array, most: int, rng: np.random.Generator) -> Indices:
    """Choose the labels whose kernel functions span the model: all, or up to half of them examples."""
    shuffled = rng.permutation(len(is_sought))
    is_first = is_sought[shuffled] & (np.cumsum(is_sought[shuffled]) <= most // 2)
    return np.sort(shuffled[np.argsort(~is_first, kind="stable")][:most])


def _design(
    view: View, rows: Indices, centres: Indices, description: str | None
) -> tuple[Matrix, Callable[[Array], Array]]:
    """Return the labelled rows as features whose inner products are the view's weighted kernel (Nyström's).

    The function that comes with them turns duals into the view's part of each row's score.
    """
    pool, kernel, root = view.pool, view.kernel, view.weight**0.5
    size = _BACKGROUND_ROWS if kernel is None else _BACKGROUND_ROWS // 4
    sample = pool.kept(
        "background", lambda: pool.take(sample_rows(len(pool), size, np.random.default_rng(0)))
    )
    X = pool.take(rows) if len(rows) else sample[:0]
    if kernel is None:
        mean = pool.kept("background mean", lambda: np.asarray(sample.sum(axis=0) / sample.shape[0]))
    else:
        basis = X[centres] if len(centres) else sample[:1]
        cross = gram(kernel, X, basis)
        within = cross[centres] if len(centres) else gram(kernel, basis)
        factor = np.linalg.cholesky(within + 1e-5 * (within.max() or 1.0) * np.eye(len(within)))
        X = solve_triangular(factor, cross.T, lower=True).T
        mean = solve_triangular(factor, gram(kernel, sample, basis).mean(axis=0), lower=True)
    if description is not None:
        X = stack([X, view.described(description) if view.described else mean[None]])
    X, mean = X * root, mean * root

    def scores(duals: Array) -> Array:
        # The pool's mean takes what makes the duals sum to zero.
        slopes = (X.T @ duals.astype(X.dtype) - float(duals.sum()) * mean) * root
        if kernel is None:
            blocks = pool.map(lambda block, _: block @ slopes)
        else:
            heights = solve_triangular(factor, slopes, lower=True, trans="T")
            blocks = pool.map(partial(kernel_scores, kernel, basis, heights))
        return np.concatenate(list(track(blocks, "Scoring rows")), dtype=np.float64)

    return X, scores


def kernel_scores(kernel: Kernel, centres: Matrix, heights: Array, block: Matrix, _first_row: int) -> Array:
    """Return Σⱼ heightⱼ k(x, centreⱼ) for each row x of the block, in bounded memory."""
    parts = slices(block.shape[0], _BLOCK_PAIRS // len(heights))
    return np.concatenate([gram(kernel, block[part], centres) @ heights for part in parts])
