"""A sentence model: tokens, an ONNX network, pooling."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nucal.arrays import Array, slices
from nucal.errors import InputError, listing, optional_module
from nucal.features.embedding import files

DEFAULT_TOKENS = 512
_BATCH_TOKENS = 2048
_CHARACTERS_PER_TOKEN = 40  # More than any tokenizer needs; the rest of a long text is never looked at.
_RECIPE = b"1"  # Raise this when the same files would give other vectors, to retire old caches.
_POOLINGS: dict[str, Callable[[Array], Array]] = {
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "weightedmean": lambda tokens: np.average(tokens, axis=1, weights=np.arange(1, tokens.shape[1] + 1)),
}


class Model:
    """The network and tokenizer are loaded only when a text is not in the cache."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        digest = hashlib.sha256(_RECIPE)
        for path in _paths(folder):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.digest = digest.hexdigest()

    def embed(self, texts: Sequence[str]) -> Array:
        """Return float32 unit vectors. Texts run with others of their length, so none is padded."""
        limit = _CHARACTERS_PER_TOKEN * self._most_tokens
        tokens = [
            list(found.ids) or [0] for found in self._tokenizer.encode_batch([t[:limit] for t in texts])
        ]
        by_length = defaultdict(list)
        for place, ids in enumerate(tokens):
            by_length[len(ids)].append(place)
        vectors: dict[int, Array] = {}
        for length, places in by_length.items():
            for batch in slices(len(places), _BATCH_TOKENS // length):
                pooled = self._run(np.array([tokens[place] for place in places[batch]]))
                vectors.update(zip(places[batch], pooled, strict=True))
        stacked = np.array([vectors[place] for place in range(len(texts))], np.float32)
        if not np.isfinite(stacked).all():
            raise self._unusable("it gives NaN")
        return np.asarray(stacked / np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-30))

    def _run(self, ids: Array) -> Array:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.broadcast_to(np.arange(ids.shape[1]), ids.shape),
        }
        inputs = {
            node.name: np.int32 if "int32" in node.type else np.int64 for node in self._session.get_inputs()
        }
        if unknown := inputs.keys() - known.keys():
            raise self._unusable(f"it asks for {listing(sorted(unknown))}")
        outputs = [node.name for node in self._session.get_outputs()]
        preferred = ("sentence_embedding", "last_hidden_state", "token_embeddings", outputs[0])
        output = next(name for name in preferred if name in outputs)
        try:
            (result,) = self._session.run(
                [output], {name: known[name].astype(t) for name, t in inputs.items()}
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise self._unusable(repr(str(error)[:200])) from error
        if output == "sentence_embedding" or result.ndim == 2:
            return np.asarray(result)
        return np.hstack([_POOLINGS[mode](result) for mode in self._poolings])

    @cached_property
    def _poolings(self) -> list[str]:
        modules = self._settings("modules.json") or []
        if any(module.get("type", "").endswith("Dense") for module in modules):
            raise self._unusable("its last layer is not in the ONNX file")
        settings = self._settings(files.POOLING)
        named = settings.get("pooling_mode") or [
            key.split("_")[2] for key, on in settings.items() if key.startswith("pooling_mode_") and on
        ]
        modes = [mode.split("_")[0] for mode in ([named] if isinstance(named, str) else named)] or ["mean"]
        if unknown := set(modes) - _POOLINGS.keys():
            raise self._unusable(f"it pools by {listing(sorted(unknown))}")
        return modes

    @cached_property
    def _most_tokens(self) -> int:
        if stated := self._settings("sentence_bert_config.json").get("max_seq_length"):
            return int(stated)
        by_tokenizer = self._settings("tokenizer_config.json").get("model_max_length")
        by_network = self._settings("config.json").get("max_position_embeddings")
        return int(min(by_tokenizer or DEFAULT_TOKENS, by_network or DEFAULT_TOKENS, DEFAULT_TOKENS))

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = optional_module("tokenizers", needed_for="--embed", extra="embed")
        # The calls that set these changed in tokenizers 1.0, but the file's format did not.
        truncation = {
            "max_length": self._most_tokens,
            "direction": "Right",
            "strategy": "LongestFirst",
            "stride": 0,
        }
        description = self._settings(files.TOKENIZER) | {"padding": None, "truncation": truncation}
        try:
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # Before 1.0, tokenizers raises a bare Exception.
            raise self._unusable(f"its tokenizer does not load: {str(error)[:200]!r}") from error

    @cached_property
    def _session(self) -> Any:
        runtime = optional_module("onnxruntime", needed_for="--embed", extra="embed")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        try:
            network = str(files.find_network(self._folder))
            return runtime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise self._unusable(f"its ONNX file does not load: {str(error)[:200]!r}") from error

    def _settings(self, name: str) -> Any:
        path = self._folder / name
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise self._unusable(f"its {name} is not JSON") from error

    def _unusable(self, why: str) -> InputError:
        return InputError(
            f"Cannot use the model {self.name!r}: {why}. Use a sentence model exported to ONNX."
        )


def _paths(folder: Path) -> list[Path]:
    """Return every file that bears on the vectors; large networks keep their weights beside them."""
    network = files.find_network(folder)
    assert network is not None
    weights = sorted(path for path in network.parent.iterdir() if path.name.startswith(network.name))
    return [
        path
        for path in [*weights, *(folder / n for n in (files.TOKENIZER, *files.SETTINGS))]
        if path.is_file()
    ]


def load_model(name: str) -> Model:
    """Return the model with this name or in this folder, once for as long as its files stay the same."""
    folder = files.model_folder(name).absolute()
    stamps = tuple((path.stat().st_size, path.stat().st_mtime_ns) for path in _paths(folder))
    return _load(name, folder, stamps)


@lru_cache(maxsize=2)
def _load(name: str, folder: Path, _stamps: object) -> Model:
    return Model(name, folder)
