"""Fine-tuning a copy of a text model on a few labels, with a head that scores classes by cosine."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch.nn.functional import cross_entropy, normalize

from nucal.arrays import Array, Indices, slices
from nucal.progress import track

Tokens = list[list[int]]
_HEAD = "nucal.head"
_SHARPNESS = 5.0  # Turns cosines into log chances. With more, the labels are fitted too soon.
_BATCH, _EPOCHS, _MOST_STEPS = 12, 10, 400
_RATE, _RATE_WIDTH, _HEAD_RATE = 2e-4, 384, 1e-3  # The rate is for a model so wide; a wider takes less.
_MOST_RATE = 5e-3
_WARM_UP = 0.1
_SCORED_TOKENS = 2048


@dataclass(frozen=True, eq=False)
class Classifier:
    module: Any
    head: torch.Tensor  # (classes, width)

    @classmethod
    def restored(cls, module: Any, weights: bytes) -> "Classifier":
        """Undo `weights`, given the model that was tuned."""
        tensors, module = load(weights), deepcopy(module)
        head = tensors.pop(_HEAD).to(module.device, torch.float32)
        module.load_state_dict(module.state_dict() | tensors)
        return cls(module, head)

    def weights(self) -> bytes:
        """Return what tuning changed, as safetensors in half precision."""
        changed = {name: own for name, own in self.module.named_parameters() if own.requires_grad}
        changed[_HEAD] = self.head
        return bytes(save({name: own.detach().half().cpu() for name, own in changed.items()}))

    def scores(self, texts: Tokens) -> Array:
        """Return (texts, classes) log chances, less a constant for each text."""
        return np.asarray(self.logits(vectors_of(self.module, texts)).detach().cpu(), np.float64)

    def logits(self, vectors: torch.Tensor) -> torch.Tensor:
        return _SHARPNESS * vectors @ normalize(self.head).T


def tuned(module: Any, texts: Tokens, codes: Indices, classes: int, seed: int, title: str) -> Classifier:
    """Tune all but the tables of tokens and positions. Each class starts at the mean of its texts."""
    module, truths = deepcopy(module), torch.tensor(codes, device=module.device)
    for part in module.modules():
        if isinstance(part, torch.nn.Embedding):
            part.requires_grad_(False)
    vectors = vectors_of(module, texts)
    sums = torch.eye(classes, device=module.device)[truths].T @ (vectors - vectors.mean(dim=0))
    classifier = Classifier(module, normalize(sums).requires_grad_())
    rate = min(_RATE * (_RATE_WIDTH / vectors.shape[1]) ** 2, _MOST_RATE)
    layers = [own for own in module.parameters() if own.requires_grad]
    groups: list[dict[str, Any]] = [{"params": layers}, {"params": [classifier.head], "lr": _HEAD_RATE}]
    optimiser = torch.optim.AdamW(groups, rate, fused=True)
    batches = list(_batches(np.array(list(map(len, texts))), np.random.default_rng(seed)))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / len(batches) / _WARM_UP, 1 - step / len(batches))
    )
    for batch in track(batches, title):
        with torch.enable_grad():
            logits = classifier.logits(_means(module, [texts[place] for place in batch]))
            cross_entropy(logits, truths[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return classifier


def _batches(lengths: Array, rng: np.random.Generator) -> Iterator[Indices]:
    """Yield texts of about one length together, as padding costs as much as text. Many get fewer epochs."""
    count = -(-len(lengths) // _BATCH)
    for _ in range(np.clip(_MOST_STEPS // count, 2, _EPOCHS)):
        batches = np.array_split(np.argsort(lengths * rng.lognormal(0, 0.2, len(lengths))), count)
        yield from (batches[place] for place in rng.permutation(count))


def vectors_of(module: Any, texts: Tokens) -> torch.Tensor:
    order = np.argsort(list(map(len, texts)), kind="stable")
    batches = slices(len(texts), _SCORED_TOKENS // len(texts[order[-1]]))
    with torch.no_grad():
        found = [_means(module, [texts[place] for place in order[batch]]) for batch in batches]
    return torch.cat(found)[np.argsort(order)]


def _means(module: Any, texts: Tokens) -> torch.Tensor:
    """Return the unit mean of each text's token vectors."""
    longest = max(map(len, texts))
    ids = torch.tensor([text + [-1] * (longest - len(text)) for text in texts], device=module.device)
    outputs = module(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long())["last_hidden_state"]
    return normalize((outputs * (ids >= 0)[..., None]).sum(dim=1))
