"""Finding a model's files, in a folder or on Hugging Face."""

import re
from contextlib import suppress
from pathlib import Path

from nucal.errors import InputError, optional_module

NETWORKS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "modules.json", POOLING)
_CURE = "Give a Hugging Face name such as Xenova/all-MiniLM-L6-v2, or the folder of an ONNX model."


def find_network(folder: Path) -> Path | None:
    usual = [folder / name for name in NETWORKS if (folder / name).is_file()]
    found = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    return found[0] if len(found) == 1 else None


def model_folder(model: str) -> Path:
    """Return a folder that holds the model. One that was downloaded before needs no network."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise InputError(f"There is no model folder {model!r}. {_CURE}")
        folder = _downloaded_before(model) or _download(model)
    if not (find_network(folder) and (folder / TOKENIZER).is_file()):
        raise _no_network(model)
    return folder


def _no_network(model: str) -> InputError:
    return InputError(f"The model {model!r} lacks model.onnx or tokenizer.json. {_CURE}")


def _downloaded_before(model: str) -> Path | None:
    hub = optional_module("huggingface_hub", needed_for="--embed", extra="embed")
    for network in NETWORKS:
        with suppress(OSError, ValueError):
            path = Path(hub.hf_hub_download(model, network, local_files_only=True))
            if (folder := path.parents[network.count("/")]).joinpath(TOKENIZER).is_file():
                return folder
    return None


def _download(model: str) -> Path:
    hub = optional_module("huggingface_hub", needed_for="--embed", extra="embed")
    try:
        listed = hub.list_repo_files(model)
        network = next((name for name in NETWORKS if name in listed), None)
        if network and TOKENIZER in listed:
            # The tokenizer comes last: it marks the download as whole.
            wanted = [name for name in listed if name in SETTINGS or name.startswith(network)]
            paths = [hub.hf_hub_download(model, name) for name in [*wanted, TOKENIZER]]
            return Path(paths[-1]).parent
    except Exception as error:  # The hub's errors come from whichever HTTP library its version uses.
        raise InputError(
            f"Cannot fetch the model {model!r} ({type(error).__name__}). Check the network. {_CURE}"
        ) from error
    raise _no_network(model)
