"""A model's network, run by ONNX Runtime or by transformers."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nucal.arrays import Array
from nucal.errors import InputError, listing, optional_module
from nucal.features.embedding import files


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
        if files.weights(self.folder)[0].suffix != ".onnx":
            return False
        return self.device == "cpu" or self.has_dense or not files.fetch_safetensors(self.name, self.folder)

    @property
    def has_dense(self) -> bool:
        """Whether its makers put a layer after the pooling, which transformers knows nothing of."""
        return any(part.get("type", "").endswith("Dense") for part in self.settings(files.MODULES))

    @property
    def card(self) -> str:
        return path.read_text("utf-8", "replace") if (path := self.folder / files.CARD).is_file() else ""

    @property
    def source(self) -> str | None:
        """The name of the model that an export to ONNX says it came from."""
        in_card = re.search(rf"^base_model:[\s-]*({files.HUB_NAME})\s*$", self.card, re.MULTILINE)
        source = in_card[1] if in_card else str(self.settings(files.CONFIG).get("_name_or_path"))
        return source if self.is_onnx and re.fullmatch(files.HUB_NAME, source) else None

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
            network = str(files.weights(self.folder)[0])
            return runtime.InferenceSession(network, options, providers=["CPUExecutionProvider"])

    @cached_property
    def _loaded(self) -> tuple[Any, bool]:
        """The module, and whether its pooling layer is untrained."""
        # These settings could send transformers to a pickle, or to code on the hub.
        if named := {"transformers_weights", "quantization_config"} & self.settings(files.CONFIG).keys():
            raise self.unusable(f"its {files.CONFIG} sets {listing(sorted(named))}")
        shards = set(self.settings(files.SHARDS).get("weight_map", {}).values())
        if unknown := shards - {path.name for path in files.safetensors(self.folder)}:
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
        files.require_torch(self.name)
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
        name = files.bare(self.name)
        return InputError(f"Cannot use the model {name!r}: {why}{detail}. Name another with --embed.")


def find_network(model: str, device: str = "cpu") -> Network:
    """Return the network of the model that a user names."""
    name, folder = files.find_model(model)
    return _shared(name, folder.absolute(), files.digest(folder), device)


def fitted_network(model: str, digest: str, device: str = "cpu") -> Network:
    """Return the network that a treatment was fitted with."""
    folder = files.folder_with(model, digest)
    if folder is None and not files.is_downloaded(model):
        folder = files.folder_with(files.find_model(model)[0], digest)
    if folder is None:
        raise InputError(
            f"The model {model!r} is not the one that the encoder was fitted with. Give --embed the folder "
            "that was used, or its commit on Hugging Face as name@commit; or fit again."
        )
    return _shared(files.pinned(model, folder), folder.absolute(), digest, device)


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
