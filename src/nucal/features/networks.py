"""A pretrained network: its files, in a folder or on Hugging Face, and running it by ONNX or transformers.

No code or pickle is ever among the files. A name on Hugging Face may end in @ and a commit, tag or branch.
"""

import hashlib
import json
import mmap
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.messages import InputError, MissingExtraError, listing, optional_module
from nucal.tables.cache import cache_folder, cached, file_hashes, stamp

NETWORKS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
PREPROCESSOR = "preprocessor_config.json"
CONFIG = "config.json"
CARD = "README.md"
MODULES = "modules.json"
POOLING = "1_Pooling/config.json"
LENGTH = "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
SHARDS = "model.safetensors.index.json"
SETTINGS = (CONFIG, "tokenizer_config.json", CARD, MODULES, POOLING, LENGTH, PROMPTS)
_CARRIED = (CONFIG, TOKENIZER, SHARDS)
HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
_SAFETENSORS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
# In an ONNX file, the protobuf entry that names a file of weights: a key, then a length and the name.
_EXTERNAL_WEIGHTS = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)")
_CURE = (
    "Give a Hugging Face name, such as Xenova/all-MiniLM-L6-v2 for text or facebook/dinov2-small for images, "
    "or a model's folder."
)


@dataclass(frozen=True)
class Network:
    """Nothing is loaded until it is run."""

    name: str
    folder: Path
    digest: str
    device: str = "cpu"

    @cached_property
    def is_onnx(self) -> bool:
        """Whether ONNX Runtime runs it. On another device than the CPU torch does, if it can."""
        if weights(self.folder)[0].suffix != ".onnx":
            return False
        return self.device == "cpu" or self.has_dense or not fetch_safetensors(self.name, self.folder)

    @property
    def has_dense(self) -> bool:
        """Whether its makers put a layer after the pooling, which transformers knows nothing of."""
        return any(part.get("type", "").endswith("Dense") for part in self.settings(MODULES))

    @property
    def card(self) -> str:
        return path.read_text("utf-8", "replace") if (path := self.folder / CARD).is_file() else ""

    @property
    def source(self) -> str | None:
        """The name of the model that an export to ONNX says it came from."""
        in_card = re.search(rf"^base_model:[\s-]*({HUB_NAME})\s*$", self.card, re.MULTILINE)
        source = in_card[1] if in_card else str(self.settings(CONFIG).get("_name_or_path"))
        return source if self.is_onnx and re.fullmatch(HUB_NAME, source) else None

    def on_tokens(self, texts: list[list[int]], may_pool: bool) -> Array:
        """Return a vector for each token of each text, or for each text if the network pools them itself."""
        ids = np.array(texts, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        if not self.is_onnx:
            return self._forward(**known)["last_hidden_state"]
        known |= {"token_type_ids": np.zeros_like(ids), "position_ids": np.indices(ids.shape)[1]}
        types = {node.name: node.type for node in self._session.get_inputs() if node.name in known}
        outputs = [node.name for node in self._session.get_outputs()]
        preferred = ("sentence_embedding" * may_pool, "last_hidden_state", "token_embeddings", outputs[0])
        output = next(name for name in preferred if name in outputs)
        inputs = {name: known[name].astype("int32" if "int32" in types[name] else "int64") for name in types}
        with self.blamed("it fails"):  # The runtime names any other input that it wants.
            return np.asarray(self._session.run([output], inputs)[0])

    def on_image(self, image: Any) -> Array:
        """Return the network's own summary of an image, else the vector of its first token."""
        pixels = self._processor(images=image, return_tensors="np")["pixel_values"]
        outputs = self._forward(pixel_values=pixels)
        if "pooler_output" in outputs and not self._loaded[1]:
            return outputs["pooler_output"].ravel()
        return np.asarray(outputs["last_hidden_state"][0, 0])

    def _forward(self, **inputs: Array) -> dict[str, Array]:
        module, torch = self.module, optional_module("torch", needed_for="--embed", extra="torch")
        # A model of both images and text, such as CLIP, has a method for images alone.
        run = getattr(module, "get_image_features", module) if "pixel_values" in inputs else module
        with self.blamed("it fails"), torch.inference_mode():
            outputs = run(**{name: torch.tensor(v, device=self.device) for name, v in inputs.items()})
            return {name: values.cpu().numpy() for name, values in outputs.items() if torch.is_tensor(values)}

    @property
    def module(self) -> Any:
        """The network as torch runs it. It is shared, so tune a copy."""
        return self._loaded[0]

    @cached_property
    def _session(self) -> Any:
        runtime = optional_module("onnxruntime", needed_for="--embed", extra="embed")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        with self.blamed("its ONNX file does not load"):
            network = str(weights(self.folder)[0])
            return runtime.InferenceSession(network, options, providers=["CPUExecutionProvider"])

    @cached_property
    def _loaded(self) -> tuple[Any, bool]:
        """The module, and whether its pooling layer is untrained."""
        # These settings could send transformers to a pickle, or to code on the hub.
        if named := {"transformers_weights", "quantization_config"} & self.settings(CONFIG).keys():
            raise self.unusable(f"its {CONFIG} sets {listing(sorted(named))}")
        shards = set(self.settings(SHARDS).get("weight_map", {}).values())
        if unknown := shards - {path.name for path in safetensors(self.folder)}:
            raise self.unusable(f"it lacks the safetensors {listing(sorted(unknown))}")
        module, found = self._pretrained(
            "AutoModel",
            use_safetensors=True,
            attn_implementation="eager",
            dtype="float32",
            output_loading_info=True,
        )
        if missing := [key for key in found["missing_keys"] if "pooler" not in key]:
            raise self.unusable(f"it has no weights for {listing(sorted(missing), 2)}")
        return module.to(self.device), bool(found["missing_keys"])

    @cached_property
    def _processor(self) -> Any:
        return self._pretrained("AutoImageProcessor")

    def _pretrained(self, kind: str, **options: Any) -> Any:
        require_torch(self.name)
        transformers = optional_module("transformers", needed_for="--embed", extra="torch")
        logging = transformers.utils.logging
        verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            load = getattr(transformers, kind).from_pretrained
            return load(self.folder, trust_remote_code=False, local_files_only=True, **options)
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise self.unusable("it needs code of its own, which nucal never runs") from error
            raise self.unusable("it does not load", error) from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()

    def settings(self, name: str) -> Any:
        """Return one of the model's JSON files, or nothing if it is absent."""
        path = self.folder / name
        with self.blamed(f"its {name} is not JSON"):
            return json.loads(path.read_bytes()) if path.is_file() else {}

    @contextmanager
    def blamed(self, why: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The errors of the libraries that run models share no narrower base.
            raise self.unusable(why, error) from error

    def unusable(self, why: str, error: Exception | None = None) -> InputError:
        detail = f": {' '.join(str(error).split())[:200]!r}" if error else ""
        name = bare(self.name)
        return InputError(f"Cannot use the model {name!r}: {why}{detail}. Name another with --embed.")


def find_network(model: str, device: str = "cpu") -> Network:
    """Return the network of the model that a user names."""
    name, folder = find_model(model)
    return _shared(name, folder.absolute(), digest(folder), device)


def fitted_network(model: str, digest: str, device: str = "cpu") -> Network:
    """Return the network that a treatment was fitted with."""
    folder = folder_with(model, digest)
    if folder is None and not is_downloaded(model):
        folder = folder_with(find_model(model)[0], digest)
    if folder is None:
        raise InputError(
            f"The model {model!r} is not the one that the encoder was fitted with. Give --embed the folder "
            "that was used, or its commit on Hugging Face as name@commit; or fit again."
        )
    return _shared(pinned(model, folder), folder.absolute(), digest, device)


def check_device(device: Any) -> str:
    """Return the name of a device that torch can compute on."""
    if device is None or str(device) == "cpu":
        return "cpu"
    torch = optional_module("torch", needed_for="--device", extra="torch")
    try:
        torch.ones(1, device=device).item()
    except Exception as error:  # Each backend has its own way to be absent.
        raise InputError(
            f"torch cannot use the device {str(device)!r}: {' '.join(str(error).split())[:100]!r}. "
            "Name cuda or mps on a machine that has one, with a torch built for it, or leave out --device."
        ) from error
    return str(device)


_shared = lru_cache(maxsize=2)(Network)


def is_folder(model: str) -> bool:
    return Path(model).expanduser().is_dir()


def bare(model: str) -> str:
    """Return a model's name without its commit."""
    return re.sub(r"@[0-9a-f]{40}$", "", model)


def at_commit_of(stored: str, given: str) -> str:
    """Return the model that a user names, at the stored commit if it is the stored model."""
    return stored if bare(stored) in _full_names(given) and not is_folder(given) else given


def _full_names(model: str) -> list[str]:
    return [model] if "/" in model or is_folder(model) else [f"sentence-transformers/{model}", model]


def pinned(model: str, folder: Path) -> str:
    """Return a model's name, with the commit that `folder` holds if it is from Hugging Face."""
    return model if is_folder(model) else f"{model.partition('@')[0]}@{folder.name}"


def folder_with(model: str, wanted: str) -> Path | None:
    """Return, without the network, the folder whose `digest` is wanted: the named commit's, or another's."""
    latest = None if is_folder(model) else _snapshot(model.partition("@")[0])
    folders = filter(None, [_at_hand(model), *sorted(latest.parent.iterdir() if latest else [])])
    return next((folder for folder in folders if not _lacking(folder) and digest(folder) == wanted), None)


def is_downloaded(model: str) -> bool:
    """Tell, without the network, whether a model is on this machine."""
    return _at_hand(model) is not None


def find_model(model: str) -> tuple[str, Path]:
    """Return a model's full name with its commit, and its folder. Once downloaded it needs no network."""
    if not (is_folder(model) or re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w.-]*)?", model)):
        raise InputError(f"There is no model folder {model!r}. {_CURE}")
    for name in sorted(_full_names(model), key=is_downloaded, reverse=True):
        if folder := Path(name).expanduser() if is_folder(name) else _from_hub(name):
            if lacking := _lacking(folder):
                raise InputError(f"The model {name!r} lacks {lacking}. {_CURE}")
            return pinned(name, folder), folder
    cure = "Check its name, and the commit after the @." if "@" in model else _CURE
    raise InputError(f"Hugging Face has no model {model!r} that is open to you. {cure}")


def _from_hub(name: str) -> Path | None:
    try:
        return _fetched(name, _download_model, _at_hand(name))
    except (InputError, MissingExtraError):
        raise
    except Exception as error:  # The hub's errors come from whichever HTTP library its version uses.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if is_downloaded(name) or status in (401, 403, 404):
            return _at_hand(name)
        cause = f"Cannot fetch the model {name!r} ({type(error).__name__})"
        raise InputError(f"{cause}. Check the network. {_CURE}") from error


def settings_folder(name: str, *, download: bool) -> Path | None:
    """Return a folder with the settings of a model on Hugging Face, without its weights."""
    if download:
        with suppress(Exception):
            return _fetched(name, _download_settings, _snapshot(name))
    return _snapshot(name)


def weights(folder: Path) -> list[Path]:
    """Return an ONNX network and the files that it names, else safetensors and the settings they need."""
    usual = [folder / name for name in NETWORKS if (folder / name).is_file()]
    networks = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(networks) == 1 and not (folder / PREPROCESSOR).is_file():
        (network,) = networks
        return [network, *(network.parent / name for name in _external(network, stamp(network)))]
    return [*shards, folder / CONFIG] if (shards := safetensors(folder)) else []


def safetensors(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _SAFETENSORS.fullmatch(path.name))


def fetch_safetensors(model: str, folder: Path) -> bool:
    """Tell whether torch can run a model. One on the hub that has them beside ONNX gets its safetensors."""
    if not is_folder(model):
        with suppress(Exception):  # It has none, or there is no network.
            _fetched(model, _download_safetensors, folder)
    return bool(safetensors(folder))


@lru_cache(maxsize=1)
def contents(folder: Path, _digest: str) -> dict[str, str | bytes]:
    """Return the files by which torch runs a text model. Several fits share one copy."""
    settings = {name: (folder / name).read_text("utf-8") for name in _CARRIED if (folder / name).is_file()}
    return settings | {path.name: path.read_bytes() for path in safetensors(folder)}


def unpacked(carried: dict[str, str | bytes]) -> Path:
    """Return a folder in the cache that holds what `contents` gave."""
    if strays := [name for name in carried if name not in _CARRIED and not _SAFETENSORS.fullmatch(name)]:
        raise InputError(
            f"The saved model holds {listing(strays)}, which is no file of a model. Save it again."
        )
    raw = {name: own.encode() if isinstance(own, str) else own for name, own in carried.items()}
    hashes = {name: hashlib.sha256(own).digest() for name, own in raw.items()}
    folder = cache_folder() / f"model-{hashlib.sha256(repr(hashes).encode()).hexdigest()[:24]}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, found in zip(raw, file_hashes([folder / name for name in raw]), strict=True):
            if found != hashes[name]:
                (draft := folder / f"{os.getpid()}.part").write_bytes(raw[name])
                draft.replace(folder / name)
    except OSError as error:
        cure = "Make room there, or set NUCAL_CACHE to another folder."
        raise InputError(
            f"Cannot unpack the text model in {str(folder)!r}: {error.strerror}. {cure}"
        ) from error
    return folder


def digest(folder: Path) -> str:
    """Return a hash of the weights, and of what prepares their input. Saved models hold it: keep it so."""
    hashes = file_hashes([*weights(folder), _preparer(folder)])
    return hashlib.sha256(b"".join(found or b"" for found in hashes)).hexdigest()


@lru_cache(maxsize=8)
def _external(network: Path, _stamp: bytes) -> list[str]:
    if not network.stat().st_size:
        return []
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        entries = _EXTERNAL_WEIGHTS.finditer(content)
        names = {content[entry.end() : entry.end() + entry[1][0]] for entry in entries}
    return sorted(name.decode(errors="replace") for name in names)


def _preparer(folder: Path) -> Path:
    return folder / (PREPROCESSOR if (folder / PREPROCESSOR).is_file() else TOKENIZER)


def _lacking(folder: Path) -> str | None:
    if not (paths := weights(folder)):
        return "model.onnx or model.safetensors (pickled weights are never opened, as they can run code)"
    if not _preparer(folder).is_file():
        return f"{TOKENIZER} or {PREPROCESSOR}"
    return next((repr(path.name) for path in paths if not path.is_file()), None)


def _at_hand(model: str) -> Path | None:
    folder = Path(model).expanduser() if is_folder(model) else _snapshot(model)
    return folder if folder and not _lacking(folder) else None


def _snapshot(name: str) -> Path | None:
    with suppress(ValueError):  # No name on the hub.
        for file in (CONFIG, TOKENIZER):
            if isinstance(path := _ask("try_to_load_from_cache", name, file), str):
                return Path(path).parent
    return None


def _fetched(name: str, download: Callable[[str, list[str]], Path], present: Path | None) -> Path:
    """Download once, and note that down: other programs share the hub's cache, and fetch other files."""
    key = f"{download.__name__} {{}}".format
    if present and cached("downloads", [key(present).encode()], [name], lambda _: [None]) != [None]:
        return present
    folder = download(name, _ask("list_repo_files", name))
    cached("downloads", [key(folder).encode()], [name], lambda _: [b""])
    return folder


def _download_settings(name: str, listed: list[str]) -> Path:
    return _download(name, listed, SETTINGS)


def _download_safetensors(name: str, listed: list[str]) -> Path:
    return _download(name, listed, [CONFIG, SHARDS, *filter(_SAFETENSORS.fullmatch, listed)])


def _download_model(name: str, listed: list[str]) -> Path:
    if PREPROCESSOR not in listed and (network := next((n for n in NETWORKS if n in listed), None)):
        paths = weights(folder := _download(name, listed, [network]))
        needed = [file for file in listed if folder / file in paths]
    elif needed := list(filter(_SAFETENSORS.fullmatch, listed)):
        require_torch(name)
        needed.append(SHARDS)
    else:
        raise InputError(f"The model {name!r} has neither model.onnx nor model.safetensors. {_CURE}")
    return _download(name, listed, [*needed, *SETTINGS, TOKENIZER, PREPROCESSOR])


def _download(name: str, listed: list[str], wanted: Collection[str]) -> Path:
    files = [file for file in wanted if file in listed]
    return [Path(_ask("hf_hub_download", name, file)).parents[file.count("/")] for file in files][-1]


def require_torch(model: str) -> None:
    """Stop before a download that would be of no use, without the seconds that importing torch takes."""
    if not all(map(find_spec, ("torch", "transformers", "huggingface_hub"))):
        raise MissingExtraError(
            f"The model {model!r} needs the packages torch and transformers. "
            'In your clone of nucal: pip install ".[torch]"'
        )


def _ask(function: str, model: str, *arguments: str) -> Any:
    name, _, revision = model.partition("@")
    return getattr(_hub(), function)(name, *arguments, revision=revision or None)


def _hub() -> Any:
    return optional_module("huggingface_hub", needed_for="--embed", extra="embed")
