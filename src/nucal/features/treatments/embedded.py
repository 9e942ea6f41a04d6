"""Texts and images as the vectors of a pretrained network, read as the model's makers state."""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from nucal.arrays import Array, Matrix, slices
from nucal.errors import listing, optional_module
from nucal.features.embedding import files
from nucal.features.embedding.networks import Network, find_network, fitted_network
from nucal.features.treatments.base import ColumnReport, Fallible, Treatment, Worded
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.images import BadImageError, Cell, ImageColumn
from nucal.tables.table import Table, with_images
from nucal.wording import Note, announce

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


def source_of(network: Network) -> str | None:
    """Return the name of the model that an export to ONNX says it came from."""
    in_card = re.search(rf"^base_model:[\s-]*({files.HUB_NAME})\s*$", _card(network.folder), re.MULTILINE)
    source = in_card[1] if in_card else str(network.settings(files.CONFIG).get("_name_or_path"))
    return source if network.is_onnx and re.fullmatch(files.HUB_NAME, source) else None


def makers_folder(network: Network) -> Path:
    """Return the folder with the settings. An export to ONNX often leaves them in the model it came from."""
    has_own = any((network.folder / name).is_file() for name in (files.MODULES, files.LENGTH, files.POOLING))
    if has_own or not (source := source_of(network)):
        return network.folder
    # A model in the user's own folder never reaches for the network.
    found = files.settings_folder(source, download=not files.is_folder(network.name))
    if found is None:
        cause = f"The model {network.name!r} was made from {source!r}, whose length, pooling and prompt are"
        wanted = f"{files.LENGTH}, {files.POOLING}, {files.PROMPTS} and {files.CARD}"
        announce([f"{cause} not at hand. To use them, put that model's {wanted} in {str(network.folder)!r}."])
    return found or network.folder


def _prompt(network: Network, folder: Path) -> str:
    """Return what goes before every text. A prompt for search queries alone is not meant for other tasks."""
    settings = network.settings(files.PROMPTS, folder) or network.settings(files.PROMPTS)
    prompts = {name.casefold(): text for name, text in (settings.get("prompts") or {}).items()}
    names = [str(settings.get("default_prompt_name")).casefold(), *_SYMMETRIC_TASKS]
    if prompts.get("document") or prompts.get("passage"):
        names.append("query")
    in_card = _PROMPT_IN_CARD.search(_card(folder))
    return next((str(prompts[name]) for name in names if name in prompts), in_card[1] if in_card else "")


def _unpooled(network: Network, folder: Path, prompt: str) -> int:
    """Return how many of a text's first tokens the pooling leaves out: the prompt's, and any mark before."""
    if not prompt or network.settings(files.POOLING, folder).get("include_prompt", True):
        return 0
    ids = list(_tokenizer(network, DEFAULT_TOKENS).encode_batch([prompt])[0].ids)
    marks = {token["id"] for token in network.settings(files.TOKENIZER)["added_tokens"] if token["special"]}
    return len(ids) - bool(marks.intersection(ids[-1:]))


def _most_tokens(network: Network, folder: Path) -> int:
    if stated := network.settings(files.LENGTH, folder).get("max_seq_length"):
        return int(stated)
    by_tokenizer = network.settings("tokenizer_config.json").get("model_max_length")
    by_network = network.settings(files.CONFIG).get("max_position_embeddings")
    return int(min(by_tokenizer or DEFAULT_TOKENS, by_network or DEFAULT_TOKENS, DEFAULT_TOKENS))


def _poolings(network: Network, folder: Path) -> tuple[str, ...]:
    settings = network.settings(files.POOLING, folder)
    named = settings.get("pooling_mode") or [
        key.split("_")[2] for key, on in settings.items() if key.startswith("pooling_mode_") and on
    ]
    modes = [mode.split("_")[0] for mode in ([named] if isinstance(named, str) else named)] or ["mean"]
    if unknown := set(modes) - POOLINGS.keys():
        raise network.unusable(f"it pools by {listing(sorted(unknown))}")
    return tuple(modes)


def _card(folder: Path) -> str:
    path = folder / files.CARD
    return path.read_text("utf-8", "replace") if path.is_file() else ""


_JUDGED_TEXTS = 100
_BATCH_TOKENS = 2048
_CHARACTERS_PER_TOKEN = 40  # More than any tokenizer needs; the rest of a long text is never looked at.
_RECIPE = 1  # Raise this when the same fields and files would give other vectors, to retire old caches.


@dataclass(frozen=True, eq=False)
class Sentence(Embedded, Worded):
    """Unit vectors, or zeros for an empty cell."""

    prompt: str
    most_tokens: int
    poolings: tuple[str, ...]
    unpooled: int = 0  # Leading tokens.
    most_width: int | None = None  # Vectors are cut to this.

    most_rows = 512  # Each block moves the progress bar, and is saved in the cache.

    @classmethod
    def of(cls, name: str, model: str, turns: str = "") -> "Sentence":
        network = find_network(model)
        if (network.folder / files.PREPROCESSOR).is_file():
            raise network.unusable("it is not for text (a column of paths to images takes --image COL)")
        folder = makers_folder(network)
        prompt = _prompt(network, folder)
        draft = cls(
            name,
            network.name,
            network.digest,
            width=0,
            prompt=prompt,
            most_tokens=_most_tokens(network, folder),
            poolings=_poolings(network, folder),
            unpooled=_unpooled(network, folder, prompt),
            most_width=network.settings(files.PROMPTS, folder).get("truncate_dim"),
            turns=turns,
        )
        if network.has_dense(folder) and draft._outputs(network, draft.tokens(network, ["a"])).ndim > 2:
            raise network.unusable("its last layer is not part of its network")
        return replace(draft, width=len(draft._vectors(["a"])[0]))

    def features(self, column: Column, first_row: int) -> Matrix:
        texts = self.texts(column)
        vectors = np.zeros((len(texts), self.width), np.float32)
        if filled := [row for row, text in enumerate(texts) if text]:
            vectors[filled] = self._vectors([texts[row] for row in filled])
        return vectors

    def doubts(self, sample: Column) -> list[str]:
        texts = self.texts(cells.spread(sample, _JUDGED_TEXTS))
        tokens = self.tokens(self.network, texts)
        cut = sum(len(ids) >= self.most_tokens for ids in tokens)
        warning = (
            f"About {cut / max(len(texts), 1):.0%} of the texts in column {self.name!r} are cut short, as "
            f"the model reads only the first {self.most_tokens:,} tokens. If what tells them apart comes "
            "later, name a model that reads more, or leave out --embed."
        )
        return [warning] * (2 * cut > len(texts))

    def texts(self, column: Column) -> list[str]:
        return [" ".join(unicodedata.normalize("NFC", t).split()) for t in cells.strings(self.words(column))]

    def tokens(self, network: Network, texts: Sequence[str]) -> list[list[int]]:
        prompted = [self.prompt + text[: _CHARACTERS_PER_TOKEN * self.most_tokens] for text in texts]
        encodings = _tokenizer(network, self.most_tokens).encode_batch(prompted)
        return [list(found.ids) or [0] for found in encodings]

    def check_alike(self, other: Network, text: str) -> None:
        """Stop unless an export to ONNX and the network that it came from give a text the same vector."""
        if other.digest != self.digest:
            (own,) = self._vectors([text])
            (found,) = replace(self, model=other.name, digest=other.digest)._vectors([text])
            if own.shape != found.shape or own @ found < 0.999:
                raise self.network.unusable("tuning needs its model.safetensors, and its source's differ")

    def _vectors(self, texts: Sequence[str]) -> list[Array]:
        network, cuts = self.network, [self.unpooled, self.most_width]
        settings = [_RECIPE, self.prompt, self.most_tokens, self.poolings, *cuts * any(cuts)]
        recipe = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        return network.vectors(recipe, keys, texts, partial(self._embed, network))

    def _embed(self, network: Network, texts: Sequence[str]) -> list[Array]:
        """Texts run with others of their length, so none is padded."""
        tokens = self.tokens(network, texts)
        by_length = defaultdict(list)
        for place, ids in enumerate(tokens):
            by_length[len(ids)].append(place)
        vectors: dict[int, Array] = {}
        for length, places in by_length.items():
            for batch in slices(len(places), _BATCH_TOKENS // length):
                outputs = self._outputs(network, [tokens[place] for place in places[batch]])
                vectors.update(zip(places[batch], self._pooled(outputs)[:, : self.most_width], strict=True))
        return [vectors[place] for place in range(len(texts))]

    def _outputs(self, network: Network, tokens: list[list[int]]) -> Array:
        return network.on_tokens(np.array(tokens, np.int64), may_pool=not self.unpooled)

    def _pooled(self, outputs: Array) -> Array:
        if outputs.ndim == 2:
            return outputs
        places = np.arange(min(self.unpooled, outputs.shape[1] - 1), outputs.shape[1])
        return np.hstack([POOLINGS[mode](outputs[:, places[0] :], places + 1) for mode in self.poolings])

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    def report(self) -> ColumnReport:
        read = f"up to {self.most_tokens:,} tokens" + f", after {self.prompt!r}" * bool(self.prompt)
        read += " of the chats' turns" * bool(self.turns)
        detail = f"embedded by {files.bare(self.model)}, {self.width:,} numbers from {read}"
        return ColumnReport(self.name, "text", detail)


@lru_cache(maxsize=2)
def _tokenizer(network: Network, most_tokens: int) -> Any:
    tokenizers = optional_module("tokenizers", needed_for="--embed", extra="embed")
    # The calls that set these changed in tokenizers 1.0, but the file's format did not.
    truncation = {"max_length": most_tokens, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    description = network.settings(files.TOKENIZER) | {"padding": None, "truncation": truncation}
    with network.blamed("its tokenizer does not load"):
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


DEFAULT_MODEL = "facebook/dinov2-small"
_SIDE = 1024  # A photo is shrunk to this before the model's own resizing.
_MOST_ASPECT = 8  # Models scale the shorter side up, which would make a thin strip enormous.


@dataclass(frozen=True, eq=False)
class Photo(Embedded, Fallible):
    """Unit vectors."""

    folder: str = ""  # Where relative paths start. It is set for each table, and is no part of the fit.
    whites: dict[str, float] | None = None  # The pool's. Early saved models have none.

    most_rows = 32  # Each block moves the progress bar, and is saved in the cache.
    wanted = "readable image"

    @classmethod
    def of(cls, name: str, model: str | None, table: Table) -> "Photo":
        from PIL import Image

        if not find_spec("huggingface_hub"):  # Name the extra that brings all that photos need.
            files.require_torch(model or DEFAULT_MODEL)
        network = find_network(model or DEFAULT_MODEL)
        if not (network.folder / files.PREPROCESSOR).is_file():
            raise network.unusable(f"it is not for images, as {DEFAULT_MODEL} is")
        trial = Image.new("RGB", (224, 224))
        (vector,) = network.vectors(str(_RECIPE), [b"trial"], [trial], lambda new: map(network.on_image, new))
        marked: Any = with_images(table, name)
        return cls(name, network.name, network.digest, len(vector), whites=marked.whites)

    def placed(self, table: Table) -> Self:
        images = with_images(table, self.name).images
        assert images is not None
        return replace(self, folder=str(images.folder))

    @property
    def _images(self) -> ImageColumn:
        return ImageColumn(self.name, Path(self.folder))

    def features(self, column: Column, first_row: int) -> Matrix:
        network, paths = self.network, cells.contents(column)
        keys, recipe = self._images.hashes(paths), str(_RECIPE)
        if self.whites is not None:
            recipe += "-" + hashlib.sha256(repr(sorted(self.whites.items())).encode()).hexdigest()[:8]
        vectors = network.vectors(recipe, keys, paths, lambda new: map(partial(self._embed, network), new))
        rows = np.zeros((len(paths), self.width + 1), np.float32)
        for row, vector in zip(rows, vectors, strict=True):
            if vector is None:
                row[-1] = 1
            else:
                row[:-1] = vector
        return rows

    def _embed(self, network: Network, path: Cell) -> Array | None:
        try:
            image = self._images.open(path, _SIDE, self.whites)
        except BadImageError:
            return None
        width, height = (min(side, _MOST_ASPECT * min(image.size)) for side in image.size)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        return network.on_image(image.crop((left, top, left + width, top + height)))

    def fault(self, cell: Cell) -> str:
        try:
            self._images.open(cell, _SIDE, self.whites)
        except BadImageError as error:
            return str(error)
        return f"{cell[-200:]!r} (changed while it was read)"

    def feature_names(self) -> list[str]:
        return [*(f"{self.name}[{place}]" for place in range(self.width)), f"{self.name}:unreadable"]

    def report(self) -> ColumnReport:
        detail = f"embedded by {files.bare(self.model)}, {self.width:,} numbers"
        return ColumnReport(self.name, "image", detail)
