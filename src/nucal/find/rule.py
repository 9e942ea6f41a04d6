"""When a search may stop: a test on the current run of misses, valid however often it is made.

With f rows found, the recall falls short of τ only if at least m = ⌊f/τ⌋ + 1 - f remain. Suppose that each
row read is at least as likely to be relevant as a random unread one. If a run of misses shrinks the unread
rows to a share q of what they were, the hypergeometric chance that it evades k relevant rows is at most qᵏ.

A search has one run after each find, and so many chances to stop too soon: with k remaining, with k + 1,
and so on. The rule stops once qᵐ + qᵐ⁺¹ + ... = qᵐ / (1 - q) ≤ α. As m never falls while rows are found,
an earlier run needs a q at least as small, and that sum bounds the chance of ever stopping short.
"""

import math

import numpy as np
from scipy.special import bdtr, softmax

from nucal.arrays import Array

RISK = 0.05
_DECAYS = np.arange(0.025, 6, 0.05)  # Exponents of the power law; none is 1, where its integral is a log.
_USUAL_DECAY, _DECAY_SPREAD = 1.5, 2.0
_HEAD_START = 0.3  # The power law starts this share of the reading so far before the first row.
_SLOWED = 0.05  # Finds have slowed if a steady rate would seem to slow as much with at most this chance.
_FUTURES, _MOST_FINDS = 101, 2 * 10**6  # Simulated. Where finds are that many, fewer futures are drawn.


def fewest_missed(found: Array | int, recall: float) -> Array:
    """Return how many relevant rows must remain for the recall to fall short."""
    return np.asarray(np.floor(np.asarray(found) / recall + 1e-9) + 1 - found, np.int64)


def _share_left(missed: Array) -> Array:
    """Solve qᵐ = α (1 - q), by an iteration that at least thirds its error at each step."""
    shares = RISK ** (1 / missed)
    for _ in range(20):
        shares = (RISK * (1 - shares)) ** (1 / missed)
    return np.asarray(shares)


def misses_needed(found: Array | int, unread: Array | int, recall: float) -> Array:
    """Return the run of misses after which to stop, if it starts with so many rows found and unread."""
    missed, places = np.unique(fewest_missed(found, recall), return_inverse=True)
    shares = _share_left(missed)[places].reshape(np.shape(found))
    # With none found the class may be misnamed, so that only reading everything settles it.
    return np.asarray(np.ceil((1 - shares * (np.asarray(found) > 0)) * unread), np.int64)


def first_stop(hits: Array, recall: float) -> int:
    """Return after how many rows the rule first says stop, given whether each row of a pool was relevant."""
    starts = np.append(0, np.flatnonzero(hits) + 1)
    ends = starts + misses_needed(np.arange(len(starts)), len(hits) - starts, recall)
    return int(ends[np.argmax(ends < np.append(starts[1:], len(hits) + 1))])


def is_too_early(hits: Array, unread: int) -> bool:
    """Tell whether the later half of `hits` is mostly finds, or shows no slowing with most rows unread."""
    later = hits[len(hits) // 2 :].sum()
    return bool(4 * later > len(hits) + 1 or (unread > len(hits) and bdtr(later, hits.sum(), 0.5) > _SLOWED))


def forecast(hits: Array, found: int, run: int, unread: int, recall: float) -> tuple[float, int]:
    """Return about how many relevant rows remain, and after how many more rows the rule will say stop.

    The rate of finds is taken to fall as a power of the rows read, fitted to the later half of the finds
    among `hits`. Both figures are medians, over the exponent's posterior and the luck of the reading.
    Until the finds have slowed, nothing says that they will soon, so they are taken to slow over the pool.
    """
    read, places = len(hits), np.flatnonzero(hits) + 1
    half, span = len(places) // 2, read + unread if is_too_early(hits, unread) else read
    start, later, offset = places[half - 1] if half else 0, places[half:], _HEAD_START * span + 1
    powers = 1 - _DECAYS
    before, now, end = (((at + offset) / (read + offset)) ** powers for at in (start, read, read + unread))
    seen, ahead = (now - before) / powers, (end - now) / powers
    fits = -_DECAYS * np.log((later + offset) / (read + offset)).sum() - len(later) * np.log(seen)
    chances = softmax(fits - ((_DECAYS - _USUAL_DECAY) / _DECAY_SPREAD) ** 2 / 2)

    rng, means, stops = np.random.default_rng(0), [], []
    for decay in rng.choice(len(powers), _FUTURES, p=chances):
        means.append(min(rng.gamma(len(later) + 0.5) * ahead[decay] / seen[decay], unread))
        spread = 1 + np.sort(rng.random(rng.binomial(unread, means[-1] / unread))) * (end[decay] - 1)
        finds = np.ceil((spread ** (1 / powers[decay]) - 1) * (read + offset)).clip(0, unread)
        starts = np.append(-run, finds)
        ends = starts + misses_needed(found + np.arange(len(starts)), unread - starts, recall)
        stops.append(ends[np.argmax(ends < np.append(finds, math.inf))])
        if len(means) >= 5 and sum(means) > _MOST_FINDS:
            break
    return float(np.median(means)), max(int(np.median(stops)), 0)
