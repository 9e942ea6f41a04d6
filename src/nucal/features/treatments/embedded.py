"""Texts and images as the vectors of a pretrained network, read as the model's makers state."""

import hashlib
import json
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.features import networks
from nucal.features.networks import LENGTH, MODULES, POOLING, TOKENIZER, Network, find_network, fitted_network
from nucal.features.treatments.base import Fallible, Treatment, Worded, said_in
from nucal.messages import Note, announce, listing
from nucal.tables import cells
from nucal.tables.cache import cached
from nucal.tables.cells import Column
from nucal.tables.images import BadImageError, Cell, ImageColumn
from nucal.tables.table import Table, with_images

_RECIPE = 1  # Raise this when the same fields and files would give other vectors, to retire old caches.

DEFAULT_TOKENS = 512
# Each takes (texts, tokens, width) vectors, and the tokens' places in a text, from 1.
POOLINGS: dict[str, Callable[[Array, Array], Array]] = {
    "cls": lambda tokens, _: tokens[:, 0],
    "lasttoken": lambda tokens, _: tokens[:, -1],
    "max": lambda tokens, _: tokens.max(axis=1),
    "mean": lambda tokens, _: tokens.mean(axis=1),
    "weightedmean": lambda tokens, places: np.average(tokens, axis=1, weights=places),
}
_SYMMETRIC_TASKS = ("classification", "clustering", "sts")
_PROMPT_IN_CARD = re.compile(r"(?:text|input)s? (?:should|must) (?:start|begin) with [\"`]([\w ]+: )[\"`]")
_JUDGED_TEXTS = 100
_BATCH_TOKENS = 2048
_CHARACTERS_PER_TOKEN = 40  # More than any tokenizer needs; the rest of a long text is never looked at.

DEFAULT_MODEL = "facebook/dinov2-small"
_SIDE = 1024  # A photo is shrunk to this before the model's own resizing.
_MOST_ASPECT = 8  # Models scale the shorter side up, which would make a thin strip enormous.
_BLACK = b"P6 224 224 255 " + bytes(3 * 224**2)  # An image in PPM, on which to try a model.


@dataclass(frozen=True, eq=False)
class Embedded(Treatment):
    """It holds the model's name only, so that it pickles."""

    model: str  # A folder, or a name on Hugging Face with its commit. Early saved models have no commit.
    digest: str
    width: int
    device: str = field(default="cpu", kw_only=True, metadata={"saved": False})

    @property
    def network(self) -> Network:
        return fitted_network(self.model, self.digest, self.device)

    def on(self, device: str) -> Self:
        moved = replace(self, device=device)
        if device != "cpu" and moved.network.is_onnx:
            note = f"The model for {self.name!r} embeds on the CPU, as only ONNX Runtime can run it."
            announce([f"{note} To embed on {device}, name one that has model.safetensors."], Note)
        return moved

    @abstractmethod
    def _embed(self, network: Network, items: list[Any]) -> Iterable[Array | None]: ...

    def _cached(self, recipe: str, keys: Sequence[bytes | None], items: Sequence[Any]) -> Array:
        """Return unit vectors, or zeros for items with no key or no vector. `recipe` names the settings."""
        network = self.network

        def packed(vector: Array) -> bytes:
            if not np.isfinite(vector := vector.astype("<f4")).all():
                raise network.unusable("it gives NaN")
            return np.asarray(vector / max(np.linalg.norm(vector), 1e-30), "<f4").tobytes()

        def make(new: list[Any]) -> list[bytes | None]:
            return [None if vector is None else packed(vector) for vector in self._embed(network, new)]

        found = cached(f"embeddings-{self.digest[:24]}-{recipe}", keys, items, make)
        return np.array([np.frombuffer(own or bytes(4 * self.width), "<f4") for own in found])

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    def detail(self) -> str:
        return f"embedded by {networks.bare(self.model)}, {self.width:,} numbers"


@dataclass(frozen=True, eq=False)
class Sentence(Embedded, Worded):
    """Unit vectors, or zeros for an empty cell."""

    prompt: str
    most_tokens: int
    poolings: tuple[str, ...]
    unpooled: int = 0  # Leading tokens.
    most_width: int | None = None  # Vectors are cut to this.

    @classmethod
    def of(cls, name: str, model: str, turns: str) -> Self:
        network = find_network(model)
        if (network.folder / networks.PREPROCESSOR).is_file():
            raise network.unusable("it is not for text (a column of paths to images takes --image COL)")
        makers = _as_its_makers_left_it(network)
        usage = makers.settings(networks.PROMPTS) or network.settings(networks.PROMPTS)
        prompt, length = _prompt(usage, makers.card), _most_tokens(network, makers)
        draft = cls(name, network.name, network.digest, 0, prompt, length, _poolings(makers), turns=turns)
        if prompt and not makers.settings(POOLING).get("include_prompt", True):
            draft = replace(draft, unpooled=_prompt_tokens(network, prompt))
        if makers.has_dense and network.on_tokens(draft.tokens(network, ["a"]), not draft.unpooled).ndim > 2:
            raise network.unusable("its last layer is not part of its network")
        draft = replace(draft, most_width=makers.settings(networks.PROMPTS).get("truncate_dim"))
        return replace(draft, width=draft._vectors(["a"]).size)

    def features(self, column: Column, first_row: int) -> Matrix:
        return self._vectors(self.texts(column))

    def doubts(self, sample: Column) -> Iterator[str]:
        tokens = self.tokens(self.network, self.texts(cells.spread(sample, _JUDGED_TEXTS)))
        if 2 * (cut := sum(len(ids) >= self.most_tokens for ids in tokens)) > len(tokens):
            yield (
                f"About {cut / len(tokens):.0%} of the texts in column {self.name!r} are cut short, as "
                f"the model reads only the first {self.most_tokens:,} tokens. If what tells them apart comes "
                "later, name a model that reads more, or leave out --embed."
            )

    def texts(self, column: Column) -> list[str]:
        said = cells.strings(said_in(column, self.turns))
        return [" ".join(unicodedata.normalize("NFC", text).split()) for text in said]

    def tokens(self, network: Network, texts: Sequence[str]) -> list[list[int]]:
        prompted = [self.prompt + text[: _CHARACTERS_PER_TOKEN * self.most_tokens] for text in texts]
        encodings = _tokenizer(network, self.most_tokens).encode_batch(prompted)
        return [list(found.ids) or [0] for found in encodings]

    def check_alike(self, other: Network, text: str) -> None:
        """Stop unless an export to ONNX and the network that it came from give a text the same vector."""
        twin = replace(self, model=other.name, digest=other.digest)
        own, found = (sentence._vectors([text or "a"])[0] for sentence in (self, twin))
        if own.shape != found.shape or own @ found < 0.999:
            raise self.network.unusable("tuning needs its model.safetensors, and its source's differ")

    def _vectors(self, texts: Sequence[str]) -> Array:
        cuts = [self.unpooled, self.most_width]
        settings = json.dumps([_RECIPE, self.prompt, self.most_tokens, self.poolings, *cuts * any(cuts)])
        keys = [hashlib.sha256(text.encode()).digest() if text else None for text in texts]
        return self._cached(hashlib.sha256(settings.encode()).hexdigest()[:8], keys, texts)

    def _embed(self, network: Network, items: list[str]) -> list[Array]:
        """Texts run with others of their length, so none is padded."""
        tokens = self.tokens(network, items)
        lengths, vectors = np.array(list(map(len, tokens))), dict[int, Array]()
        for length in set(lengths):
            places = np.flatnonzero(lengths == length)
            for batch in slices(len(places), _BATCH_TOKENS // length):
                outputs = network.on_tokens([tokens[place] for place in places[batch]], not self.unpooled)
                vectors.update(zip(places[batch], self._pooled(outputs)[:, : self.most_width], strict=True))
        return [vectors[place] for place in range(len(items))]

    def _pooled(self, outputs: Array) -> Array:
        if outputs.ndim == 2:
            return outputs
        places = np.arange(min(self.unpooled, outputs.shape[1] - 1), outputs.shape[1])
        return np.hstack([POOLINGS[mode](outputs[:, places[0] :], places + 1) for mode in self.poolings])

    def detail(self) -> str:
        read = f"up to {self.most_tokens:,} tokens" + f", after {self.prompt!r}" * bool(self.prompt)
        return f"{super().detail()} from {read}" + " of the chats' turns" * bool(self.turns)


def _as_its_makers_left_it(network: Network) -> Network:
    """Return the network with the folder of its settings. An export often leaves them in its source."""
    has_own = any((network.folder / name).is_file() for name in (MODULES, LENGTH, POOLING))
    if has_own or not (source := network.source):
        return network
    # A model in the user's own folder never reaches for the network.
    found = networks.settings_folder(source, download=not networks.is_folder(network.name))
    if found is None:
        cause = f"The model {network.name!r} was made from {source!r}, whose length, pooling and prompt are"
        wanted = f"{LENGTH}, {POOLING}, {networks.PROMPTS} and {networks.CARD}"
        announce([f"{cause} not at hand. To use them, put that model's {wanted} in {str(network.folder)!r}."])
    return replace(network, folder=found or network.folder)


def _prompt(usage: dict[str, Any], card: str) -> str:
    """Return what goes before every text. A prompt for search queries alone is not meant for other tasks."""
    prompts = {name.casefold(): text for name, text in (usage.get("prompts") or {}).items()}
    names = [str(usage.get("default_prompt_name")).casefold(), *_SYMMETRIC_TASKS]
    if prompts.get("document") or prompts.get("passage"):
        names.append("query")
    in_card = _PROMPT_IN_CARD.search(card)
    return next((str(prompts[name]) for name in names if name in prompts), in_card[1] if in_card else "")


def _prompt_tokens(network: Network, prompt: str) -> int:
    """Return how many of a text's first tokens are the prompt's, or a mark before it."""
    ids = list(_tokenizer(network, DEFAULT_TOKENS).encode_batch([prompt])[0].ids)
    marks = {token["id"] for token in network.settings(TOKENIZER)["added_tokens"] if token["special"]}
    return len(ids) - bool(marks.intersection(ids[-1:]))


def _most_tokens(network: Network, makers: Network) -> int:
    by_tokenizer = network.settings("tokenizer_config.json").get("model_max_length")
    by_network = network.settings(networks.CONFIG).get("max_position_embeddings")
    limit = min(filter(None, [by_tokenizer, by_network, DEFAULT_TOKENS]))
    return int(makers.settings(LENGTH).get("max_seq_length") or limit)


def _poolings(makers: Network) -> tuple[str, ...]:
    settings = makers.settings(POOLING)
    switched_on = [key.split("_")[2] for key, on in settings.items() if "pooling_mode_" in key and on]
    named = settings.get("pooling_mode") or switched_on or "mean"
    modes = tuple(mode.split("_")[0] for mode in ([named] if isinstance(named, str) else named))
    if unknown := set(modes) - POOLINGS.keys():
        raise makers.unusable(f"it pools by {listing(sorted(unknown))}")
    return modes


@lru_cache(maxsize=2)
def _tokenizer(network: Network, most_tokens: int) -> Any:
    from tokenizers import Tokenizer

    # The calls that set these changed in tokenizers 1.0, but the file's format did not.
    truncation = {"max_length": most_tokens, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    description = network.settings(TOKENIZER) | {"padding": None, "truncation": truncation}
    with network.blamed("its tokenizer does not load"):
        tokenizer = Tokenizer.from_str(json.dumps(description))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@dataclass(frozen=True, eq=False)
class Photo(Embedded, Fallible):
    """Unit vectors."""

    folder: str = ""  # Where relative paths start. It is set for each table, and is no part of the fit.
    whites: dict[str, float] | None = None  # The pool's. Early saved models have none.

    kind = "image"
    most_rows = 32  # Each block moves the progress bar, and is saved in the cache.

    @classmethod
    def of(cls, name: str, model: str, table: Table) -> Self:
        if not find_spec("huggingface_hub"):  # Name the extra that brings all that photos need.
            networks.require_torch(model)
        network = find_network(model)
        if not (network.folder / networks.PREPROCESSOR).is_file():
            raise network.unusable(f"it is not for images, as {DEFAULT_MODEL} is")
        draft = cls(name, network.name, network.digest, 0)
        marked: Any = with_images(table, name)
        return replace(draft, width=draft._vectors([_BLACK]).size, whites=marked.whites)

    def placed(self, table: Table) -> Self:
        marked: Any = with_images(table, self.name)
        return replace(self, folder=str(marked.images.folder))

    @property
    def _images(self) -> ImageColumn:
        return ImageColumn(self.name, Path(self.folder))

    def features(self, column: Column, first_row: int) -> Matrix:
        vectors = self._vectors(cells.contents(column))
        return np.column_stack([vectors, ~vectors.any(axis=1)])

    def _vectors(self, images: list[Cell]) -> Array:
        recipe = str(_RECIPE)
        if self.whites is not None:
            recipe += "-" + hashlib.sha256(repr(sorted(self.whites.items())).encode()).hexdigest()[:8]
        return self._cached(recipe, self._images.hashes(images), images)

    def _embed(self, network: Network, items: list[Cell]) -> Iterator[Array | None]:
        for cell in items:
            try:
                image = self._images.open(cell, _SIDE, self.whites)
            except BadImageError:
                yield None
                continue
            width, height = (min(side, _MOST_ASPECT * min(image.size)) for side in image.size)
            left, top = (image.width - width) // 2, (image.height - height) // 2
            yield network.on_image(image.crop((left, top, left + width, top + height)))

    def fault(self, cell: Cell) -> str | None:
        try:
            self._images.open(cell, _SIDE, self.whites)
        except BadImageError as error:
            return str(error)
        return None

    def feature_names(self) -> list[str]:
        return [*super().feature_names(), f"{self.name}:unreadable"]
