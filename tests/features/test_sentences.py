"""Sentence embeddings."""

import json
import os
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from nucal import Encoder, InputError
from nucal.features.embedding import files
from nucal.features.embedding.model import Model

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["I lost my card", "My card has gone missing", "What is the exchange rate today?"]
LOST_CARD_TOKENS = [101, 1045, 2439, 2026, 4003, 102]


@pytest.fixture(scope="module")
def folder():
    try:
        return files.model_folder(MODEL)
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{MODEL} cannot be fetched.")


@pytest.fixture(scope="module")
def token_vectors(folder):
    ids = np.array([LOST_CARD_TOKENS])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return onnxruntime.InferenceSession(folder / "onnx/model.onnx").run(None, inputs)[0][0]


@pytest.fixture(autouse=True)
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


def test_a_folder_sets_its_own_pooling_and_shares_no_cache(folder, token_vectors, tmp_path):
    embed(TEXTS)
    own = tmp_path / "model"
    (own / "1_Pooling").mkdir(parents=True)
    (own / "model.onnx").symlink_to((folder / "onnx/model.onnx").resolve())
    shutil.copy(folder / "tokenizer.json", own)
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (own / files.POOLING).write_text(json.dumps(pooling))
    np.testing.assert_allclose(embed(TEXTS, own)[0], unit(token_vectors[0]), atol=1e-5)


@pytest.mark.usefixtures("folder")
def test_later_rounds_embed_only_new_texts_and_a_broken_cache_does_no_harm(monkeypatch, cache):
    first = embed(TEXTS)
    asked = []
    run = Model.embed
    monkeypatch.setattr(Model, "embed", lambda model, texts: asked.extend(texts) or run(model, texts))
    np.testing.assert_array_equal(embed(["Something new", *TEXTS[::-1]])[:0:-1], first)
    assert asked == ["Something new"]
    next(cache.iterdir()).write_text("not a database")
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
