"""How a text model's makers say to use it: its prompt, its length and its pooling."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nucal.arrays import Array
from nucal.errors import listing
from nucal.features.embedding import files
from nucal.features.embedding.networks import Network
from nucal.wording import announce

DEFAULT_TOKENS = 512
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "weightedmean": lambda tokens: np.average(tokens, axis=1, weights=np.arange(1, tokens.shape[1] + 1)),
}
_SYMMETRIC_TASKS = ("classification", "clustering", "sts")
_PROMPT_IN_CARD = re.compile(r"(?:text|input)s? (?:should|must) (?:start|begin) with [\"`]([\w ]+: )[\"`]")


def makers_folder(network: Network) -> Path:
    """Return the folder with the settings. An export to ONNX often leaves them in the model it came from."""
    if not network.is_onnx or any(
        (network.folder / n).is_file() for n in (files.MODULES, files.LENGTH, files.POOLING)
    ):
        return network.folder
    in_card = re.search(rf"^base_model:[\s-]*({files.HUB_NAME})\s*$", _card(network.folder), re.MULTILINE)
    source = in_card[1] if in_card else str(network.settings(files.CONFIG).get("_name_or_path"))
    if not re.fullmatch(files.HUB_NAME, source):
        return network.folder
    # A model in the user's own folder never reaches for the network.
    found = files.settings_folder(source, download=not Path(network.name).expanduser().is_dir())
    if found is None:
        announce(
            [
                f"The model {network.name!r} was made from {source!r}, whose length, pooling and prompt are "
                f"not at hand. To use them, put that model's {files.LENGTH}, {files.POOLING}, "
                f"{files.PROMPTS} and {files.CARD} in {str(network.folder)!r}."
            ]
        )
    return found or network.folder


def prompt(network: Network, folder: Path) -> str:
    """Return what goes before every text. A prompt for search queries alone is not meant for other tasks."""
    settings = network.settings(files.PROMPTS, folder) or network.settings(files.PROMPTS)
    prompts = {name.casefold(): text for name, text in (settings.get("prompts") or {}).items()}
    names = [str(settings.get("default_prompt_name")).casefold(), *_SYMMETRIC_TASKS]
    if prompts.get("document") or prompts.get("passage"):
        names.append("query")
    in_card = _PROMPT_IN_CARD.search(_card(folder))
    return next((str(prompts[name]) for name in names if name in prompts), in_card[1] if in_card else "")


def most_tokens(network: Network, folder: Path) -> int:
    if stated := network.settings(files.LENGTH, folder).get("max_seq_length"):
        return int(stated)
    by_tokenizer = network.settings("tokenizer_config.json").get("model_max_length")
    by_network = network.settings(files.CONFIG).get("max_position_embeddings")
    return int(min(by_tokenizer or DEFAULT_TOKENS, by_network or DEFAULT_TOKENS, DEFAULT_TOKENS))


def poolings(network: Network, folder: Path) -> tuple[str, ...]:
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
