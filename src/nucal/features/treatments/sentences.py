"""Free text as sentence embeddings."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from nucal.arrays import Matrix
from nucal.errors import InputError
from nucal.features.embedding.cache import embed_with_cache
from nucal.features.embedding.model import load_model
from nucal.features.treatments.base import ColumnReport, Treatment
from nucal.tables import cells
from nucal.tables.cells import Column


@dataclass(frozen=True, eq=False)
class Sentence(Treatment):
    """Unit vectors, or zeros for an empty cell. It holds the model's name only, so that it pickles."""

    model: str
    digest: str
    width: int

    most_rows = 512  # Each block moves the progress bar, and is saved in the cache.

    @classmethod
    def of(cls, name: str, model: str) -> "Sentence":
        loaded = load_model(model)
        return cls(name, model, loaded.digest, embed_with_cache(loaded, ["a"]).shape[1])

    def features(self, column: Column, first_row: int) -> Matrix:
        model = load_model(self.model)
        if model.digest != self.digest:
            raise InputError(
                f"The model {self.model!r} is not the one that the encoder was fitted with. "
                "Fit again, with the same files on every machine."
            )
        texts = [" ".join(unicodedata.normalize("NFC", t).split()) for t in cells.as_text(column).to_pylist()]
        vectors = np.zeros((len(texts), self.width), np.float32)
        if filled := [row for row, text in enumerate(texts) if text]:
            vectors[filled] = embed_with_cache(model, [texts[row] for row in filled])
        return vectors

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    def report(self) -> ColumnReport:
        return ColumnReport(self.name, "text", f"embedded by {self.model}, {self.width:,} numbers")
