"""Small tables for the tests of reading and encoding."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from nucal.features.encoded import encode
from nucal.features.options import EncodeOptions
from nucal.messages import TableWarning

WORDS = ["my", "card", "was", "lost", "need", "a", "new", "one", "how", "do", "I", "top", "up", "café"]


def mixed_frame(rows=40, seed=0):
    """A column of each kind, with gaps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{i:05}" for i in rng.permutation(rows)],
            "city": rng.choice(["Zürich", "São Paulo", "Oslo", "NA"], rows),
            "price": rng.normal(0, 3000, rows).round(2),
            "count": rng.integers(1, 5000, rows),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
            "active": rng.random(rows) < 0.5,
            "note": [" ".join(rng.choice(WORDS, 6)) + ', "ok"' * (i % 3 == 0) for i in range(rows)],
        }
    )
    frame.loc[[3, 9], "price"] = np.nan
    frame.loc[5, ["city", "joined", "note"]] = None
    return frame


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def all_rows(pool):
    return dense(pool.take(np.arange(len(pool))))


def quietly_encoded(data, encoder=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TableWarning)
        return encode(data, options=EncodeOptions.of(encoder), **options)


def features(data, **options):
    return all_rows(quietly_encoded(data, **options).pool)


def treatments(data, **options):
    return {column.name: column.treatment for column in quietly_encoded(data, **options).columns}
