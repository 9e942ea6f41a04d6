"""Free text as sentence embeddings."""

import hashlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.errors import optional_module
from nucal.features.embedding import files, usage
from nucal.features.embedding.networks import Network, find_network, fitted_network
from nucal.features.treatments.base import ColumnReport, Treatment
from nucal.tables import cells
from nucal.tables.cells import Column

_BATCH_TOKENS = 2048
_CHARACTERS_PER_TOKEN = 40  # More than any tokenizer needs; the rest of a long text is never looked at.
_RECIPE = 1  # Raise this when the same fields would give other vectors, to retire old caches.


@dataclass(frozen=True, eq=False)
class Sentence(Treatment):
    """Unit vectors, or zeros for an empty cell. It holds the model's name only, so that it pickles."""

    model: str
    digest: str
    width: int
    prompt: str
    most_tokens: int
    poolings: tuple[str, ...]

    most_rows = 512  # Each block moves the progress bar, and is saved in the cache.

    @classmethod
    def of(cls, name: str, model: str) -> "Sentence":
        network = find_network(model)
        if (network.folder / files.PREPROCESSOR).is_file():
            raise network.unusable("it is not for text (a column of paths to images takes --image COL)")
        folder = usage.makers_folder(network)
        stated = (
            usage.prompt(network, folder),
            usage.most_tokens(network, folder),
            usage.poolings(network, folder),
        )
        draft = cls(name, network.name, network.digest, 0, *stated)
        return replace(draft, width=len(draft._vectors(["a"])[0]))

    def features(self, column: Column, first_row: int) -> Matrix:
        texts = [" ".join(unicodedata.normalize("NFC", t).split()) for t in cells.as_text(column).to_pylist()]
        vectors = np.zeros((len(texts), self.width), np.float32)
        if filled := [row for row, text in enumerate(texts) if text]:
            vectors[filled] = self._vectors([texts[row] for row in filled])
        return vectors

    def _vectors(self, texts: Sequence[str]) -> list[Array]:
        network = fitted_network(self.model, self.digest)
        recipe = json.dumps([_RECIPE, self.prompt, self.most_tokens, self.poolings]).encode()
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        items = dict(zip(keys, texts, strict=True))
        vectors = network.vectors(
            hashlib.sha256(recipe).hexdigest()[:8], items, partial(self._embed, network)
        )
        return [vectors[key] for key in keys]

    def _embed(self, network: Network, texts: Sequence[str]) -> list[Array]:
        """Texts run with others of their length, so none is padded."""
        prompted = [self.prompt + text[: _CHARACTERS_PER_TOKEN * self.most_tokens] for text in texts]
        tokens = [
            list(found.ids) or [0] for found in _tokenizer(network, self.most_tokens).encode_batch(prompted)
        ]
        by_length = defaultdict(list)
        for place, ids in enumerate(tokens):
            by_length[len(ids)].append(place)
        vectors: dict[int, Array] = {}
        for length, places in by_length.items():
            for batch in slices(len(places), _BATCH_TOKENS // length):
                outputs = network.on_tokens(np.array([tokens[place] for place in places[batch]], np.int64))
                vectors.update(zip(places[batch], self._pooled(network, outputs), strict=True))
        return [vectors[place] for place in range(len(texts))]

    def _pooled(self, network: Network, outputs: Array) -> Array:
        if outputs.ndim == 2:
            return outputs
        if any(module.get("type", "").endswith("Dense") for module in network.settings(files.MODULES)):
            raise network.unusable("its last layer is not part of its network")
        return np.hstack([usage.POOLINGS[mode](outputs) for mode in self.poolings])

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    def report(self) -> ColumnReport:
        read = f"up to {self.most_tokens:,} tokens" + f", after {self.prompt!r}" * bool(self.prompt)
        detail = f"embedded by {self.model}, {self.width:,} numbers from {read}"
        return ColumnReport(self.name, "text", detail)


@lru_cache(maxsize=2)
def _tokenizer(network: Network, most_tokens: int) -> Any:
    tokenizers = optional_module("tokenizers", needed_for="--embed", extra="embed")
    # The calls that set these changed in tokenizers 1.0, but the file's format did not.
    truncation = {"max_length": most_tokens, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    description = network.settings(files.TOKENIZER) | {"padding": None, "truncation": truncation}
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # Before 1.0, tokenizers raises a bare Exception.
        raise network.unusable("its tokenizer does not load", error) from error
