"""Sentence embeddings."""

import json
import os
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from nucal import Campaign, Encoder, InputError, load
from nucal.features import networks
from nucal.features.networks import find_network
from nucal.features.treatments.embedded import Sentence
from nucal.messages import TableWarning

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["I lost my card", "My card has gone missing", "What is the exchange rate today?"]
LOST_CARD_TOKENS = [101, 1045, 2439, 2026, 4003, 102]


@pytest.fixture(scope="module")
def folder():
    try:
        return networks.find_model(MODEL)[1]
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{MODEL} cannot be fetched.")


@pytest.fixture(scope="module")
def token_vectors(folder):
    ids = np.array([LOST_CARD_TOKENS])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return onnxruntime.InferenceSession(folder / "onnx/model.onnx").run(None, inputs)[0][0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUCAL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def embed(texts, model=MODEL):
    return Encoder(text="text", embed=model).fit_transform(pd.DataFrame({"text": texts}))


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_a_text_becomes_the_unit_mean_of_its_tokens(token_vectors):
    X = embed([*TEXTS, None, "word " * 5000])
    np.testing.assert_allclose(X[0], unit(token_vectors.mean(axis=0)), atol=1e-5)
    assert X[0] @ X[1] > 0.7 > 0.3 > X[0] @ X[2]
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), [1, 1, 1, 0, 1], atol=1e-5)


@pytest.fixture
def own(folder, tmp_path):
    """The model in a folder of the user's, with no settings."""
    own = tmp_path / "model"
    (own / "1_Pooling").mkdir(parents=True)
    (own / "model.onnx").symlink_to((folder / "onnx/model.onnx").resolve())
    shutil.copy(folder / "tokenizer.json", own)
    return own


def test_a_folder_sets_its_own_pooling_and_shares_no_cache(own, token_vectors):
    embed(TEXTS, own)
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (own / networks.POOLING).write_text(json.dumps(pooling))
    np.testing.assert_allclose(embed(TEXTS, own)[0], unit(token_vectors[0]), atol=1e-5)


@pytest.mark.usefixtures("folder")
def test_later_rounds_embed_only_new_texts_and_a_broken_cache_does_no_harm(monkeypatch, cache):
    first = embed(TEXTS)
    asked = []
    run = Sentence._embed
    monkeypatch.setattr(Sentence, "_embed", lambda *given: asked.extend(given[-1]) or run(*given))
    np.testing.assert_array_equal(embed(["Something new", *TEXTS[::-1]])[:0:-1], first)
    assert asked == ["Something new"]
    for path in cache.iterdir():
        path.write_text("not a database")
    np.testing.assert_allclose(embed(TEXTS), first, atol=1e-6)


@pytest.mark.usefixtures("folder")
def test_a_table_with_no_text_is_refused():
    with pytest.raises(InputError, match="no column of free text"):
        Encoder(embed=MODEL).fit(pd.DataFrame({"x": [1, 2]}))


def test_a_folder_with_no_usable_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="no model folder"):
        embed(TEXTS, tmp_path / "absent")
    with pytest.raises(InputError, match=r"lacks model\.onnx"):
        embed(TEXTS, tmp_path)
    (tmp_path / "model.onnx").touch()
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="does not load"):
        embed(TEXTS, tmp_path)


@pytest.mark.usefixtures("folder")
def test_an_export_is_cut_at_the_length_that_its_source_states():
    X = embed([f"{'word ' * count}{end}" for count in (253, 254) for end in ("cat", "dog")])
    assert not np.allclose(X[0], X[1], atol=1e-5)  # Two of the 256 tokens mark the start and the end.
    np.testing.assert_allclose(X[2], X[3], atol=1e-6)


def test_a_folder_says_when_the_settings_of_its_source_are_not_at_hand(own):
    (own / "config.json").write_text('{"_name_or_path": "our-team/model"}')
    with pytest.warns(TableWarning, match="made from 'our-team/model'"):
        embed(TEXTS, own)


@pytest.mark.parametrize(
    ("file", "content", "prompt"),
    [
        (networks.PROMPTS, {"prompts": {"a": "one: ", "b": "two: "}, "default_prompt_name": "b"}, "two: "),
        (networks.PROMPTS, {"prompts": {"query": "ask: ", "Classification": "sort: "}}, "sort: "),
        (networks.PROMPTS, {"prompts": {"query": "ask: ", "passage": "tell: "}}, "ask: "),
        (networks.PROMPTS, {"prompts": {"query": "Find passages for: ", "document": ""}}, ""),
        (networks.CARD, '# Each input text should start with "query: " or "passage: ".', "query: "),
    ],
)
def test_the_prompt_that_a_model_asks_for_goes_before_each_text(own, file, content, prompt):
    expected = embed([prompt + text for text in TEXTS], own)
    (own / file).write_text(content if isinstance(content, str) else json.dumps(content))
    np.testing.assert_allclose(embed(TEXTS, own), expected, atol=1e-6)


@pytest.fixture(scope="module")
def split(folder, tmp_path_factory):
    """The model with its weights in a file whose name has nothing of the network's."""
    split = tmp_path_factory.mktemp("split")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(split / "model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "Constant_7")
    onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)
    shutil.copy(folder / "tokenizer.json", split)
    return split


def test_external_weights_count_in_the_hash(split, tmp_path):
    copy = shutil.copytree(split, tmp_path / "copy")
    encoder = Encoder(text="text", embed=copy).fit(pd.DataFrame({"text": TEXTS}))
    assert find_network(str(copy)).digest == find_network(str(split)).digest
    with (copy / "Constant_7").open("ab") as file:
        file.write(bytes(4))
    with pytest.raises(InputError, match="not the one that the encoder was fitted with"):
        encoder.transform(pd.DataFrame({"text": TEXTS}))
    (copy / "Constant_7").unlink()
    with pytest.raises(InputError, match="lacks 'Constant_7'"):
        embed(TEXTS, copy)


class Hub:
    """Hugging Face with one model, which it keeps as the real cache does: links to files stored apart."""

    def __init__(self, cache, source):
        self.cache, self.uploads, self.calls = cache, {}, 0
        self.upload(source)

    def upload(self, source):
        self.latest = str(len(self.uploads)) * 40
        self.uploads[self.latest] = source

    def list_repo_files(self, name, revision):
        self.calls += 1
        if name != "sentence-transformers/small" or (revision or self.latest) not in self.uploads:
            error = OSError("Not found")
            error.response = SimpleNamespace(status_code=404)
            raise error
        return [*os.listdir(self.uploads[revision or self.latest]), "pytorch_model.bin", "modeling.py"]

    def hf_hub_download(self, name, file, revision):
        (snapshot := self.cache / (revision or self.latest)).mkdir(parents=True, exist_ok=True)
        if not (snapshot / file).exists():
            (snapshot / file).symlink_to((self.uploads[snapshot.name] / file).resolve(strict=True))
        return str(snapshot / file)

    def try_to_load_from_cache(self, name, file, revision):
        path = self.cache / (revision or self.latest) / file
        return str(path) if name == "sentence-transformers/small" and path.exists() else None


@pytest.fixture
def hub(split, tmp_path, monkeypatch):
    hub = Hub(tmp_path / "snapshots", split)
    monkeypatch.setattr(networks, "_hub", lambda: hub)
    return hub


def test_a_bare_name_is_completed_and_its_external_weights_are_downloaded_once(hub, token_vectors):
    assert not networks.is_downloaded("sentence-transformers/small")
    np.testing.assert_allclose(embed(TEXTS, "small")[0], unit(token_vectors.mean(axis=0)), atol=1e-5)
    assert networks.is_downloaded("sentence-transformers/small")
    assert networks.find_model("small")[0] == f"sentence-transformers/small@{hub.latest}"
    assert hub.calls == 1
    with pytest.raises(InputError, match=r"has no model 'smal' .* such as Xenova/all-MiniLM-L6-v2"):
        embed(TEXTS, "smal")
    with pytest.raises(InputError, match="has no model 'small@abc'"):
        embed(TEXTS, "small@abc")


def test_a_saved_model_keeps_to_its_commit_after_a_new_upload(hub, split, tmp_path):
    campaign = Campaign(pd.DataFrame({"text": TEXTS}), encoder=Encoder(text="text", embed="small"))
    campaign.tell([0, 1, 2], ["card", "card", "rate"])
    (prediction := campaign.predict(model="ridge")).save("model.nucal")
    first, before = hub.latest, embed(TEXTS, "small")
    with zipfile.ZipFile("model.nucal") as saved, zipfile.ZipFile("early.nucal", "w") as early:
        assert first.encode() in saved.read("model.json")
        for name in saved.namelist():
            early.writestr(name, saved.read(name).replace(f"@{first}".encode(), b""))

    newer = shutil.copytree(split, tmp_path / "newer")
    tokenizer = json.loads((newer / networks.TOKENIZER).read_bytes())
    (newer / networks.TOKENIZER).write_text(json.dumps(tokenizer | {"normalizer": None}))
    hub.upload(newer)
    assert not np.allclose(embed(TEXTS, "small"), before, atol=1e-3)
    np.testing.assert_array_equal(embed(TEXTS, f"small@{first}"), before)
    for path in ("model.nucal", "early.nucal"):
        np.testing.assert_array_equal(load(path).predict(TEXTS).confidence, prediction.confidence)

    shutil.rmtree(hub.cache / first)
    with pytest.raises(InputError, match=f"small@{first}', which is not on this machine"):
        load("model.nucal")
    fetched = load("model.nucal", embed="small").predict(TEXTS)
    np.testing.assert_array_equal(fetched.confidence, prediction.confidence)


@pytest.mark.parametrize("pooling", ["mean", "weightedmean"])
def test_a_prompt_may_be_left_out_of_the_pooling_and_vectors_cut_short(own, token_vectors, pooling):
    settings = {"prompts": {"clustering": "I lost "}, "truncate_dim": 32}
    (own / networks.PROMPTS).write_text(json.dumps(settings))
    (own / networks.POOLING).write_text(json.dumps({"pooling_mode": pooling, "include_prompt": False}))
    weights = [0, 0, 0, 1, 1, 1] if pooling == "mean" else [0, 0, 0, 4, 5, 6]
    np.testing.assert_allclose(
        embed(["my card", "no"], own)[0], unit(weights @ token_vectors[:, :32]), atol=1e-5
    )


def test_an_export_that_lacks_the_dense_layer_of_its_source_is_refused(own, tmp_path, monkeypatch):
    (own / networks.CONFIG).write_text('{"_name_or_path": "our-team/model"}')
    (tmp_path / networks.MODULES).write_text('[{"type": "sentence_transformers.models.Dense"}]')
    monkeypatch.setattr(networks, "_snapshot", lambda name: tmp_path)
    with pytest.raises(InputError, match="its last layer is not part of its network"):
        embed(TEXTS, own)
