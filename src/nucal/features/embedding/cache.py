"""Embeddings kept between runs, by the content of the model and a hash of the text.

The cache only saves time. If it cannot be read or written, the texts are embedded without it.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from nucal.arrays import Array
from nucal.features.embedding.model import Model

_UNUSABLE = (sqlite3.Error, OSError, RuntimeError)


def cache_folder() -> Path:
    if chosen := os.environ.get("NUCAL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nucal")


@contextmanager
def _opened(model: Model) -> Iterator[sqlite3.Connection]:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = cache_folder() / f"embeddings-{model.digest[:32]}.sqlite"
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        yield connection


def embed_with_cache(model: Model, texts: Sequence[str]) -> Array:
    keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
    saved: dict[str, bytes] = {}
    with suppress(*_UNUSABLE), _opened(model) as cache:
        for text, key in keys.items():
            if found := cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                saved[text] = found[0]
    if new := [text for text in keys if text not in saved]:
        saved |= {text: row.tobytes() for text, row in zip(new, model.embed(new).astype("<f4"), strict=True)}
        with suppress(*_UNUSABLE), _opened(model) as cache:
            cache.executemany(
                "INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(keys[t], saved[t]) for t in new]
            )
    return np.array([np.frombuffer(saved[text], "<f4") for text in texts])
