"""Photos as a pool, and models that run through transformers. The networks are tiny and untrained."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nucal import Campaign, Encoder, InputError
from nucal.features import networks
from nucal.features.networks import Network
from nucal.messages import TableWarning

pytestmark = pytest.mark.slow  # Importing transformers takes many seconds.

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUCAL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def transformers(torch):
    torch.manual_seed(0)
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def model(transformers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    config = transformers.Dinov2Config(**SIZES, image_size=28, initializer_range=0.5)
    transformers.Dinov2Model(config).save_pretrained(folder)
    steps = {
        "size": {"shortest_edge": 28},
        "do_center_crop": False,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    (folder / networks.PREPROCESSOR).write_text(
        json.dumps({"image_processor_type": "BitImageProcessor", **steps})
    )
    return folder


@pytest.fixture
def photos(tmp_path):
    """Six reddish pictures, then six bluish."""
    (folder := tmp_path / "photos").mkdir()
    rng = np.random.default_rng(0)
    for row in range(12):
        values = rng.integers(0, 20, (28, 28, 3)) + ([200, 0, 0] if row < 6 else [0, 0, 200])
        Image.fromarray(values.astype(np.uint8)).save(folder / f"{row}.png")
    return folder


def test_a_photo_becomes_the_unit_vector_of_its_network(torch, transformers, model, photos):
    values = np.array([Image.open(photos / f"{row}.png") for row in range(12)], np.float32) / 127.5 - 1
    network = transformers.Dinov2Model.from_pretrained(model)
    expected = network(torch.tensor(values).permute(0, 3, 1, 2)).last_hidden_state[:, 0].detach().numpy()
    X = Encoder(embed=model).fit_transform(photos)
    np.testing.assert_allclose(
        X[:, :-1], expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-4
    )
    assert not X[:, -1].any()


def test_renamed_photos_keep_their_labels_and_their_vectors(model, photos, tmp_path, monkeypatch):
    campaign = Campaign(photos, encoder=Encoder(embed=model))
    rows = campaign.select(4).indices
    campaign.tell(rows, np.where(rows < 6, "red", "blue"))
    campaign.save(tmp_path / "labels.csv")
    (photos / "moved").mkdir()
    for row in range(12):
        (photos / f"{row}.png").rename(photos / f"moved/{11 - row}.png")
    monkeypatch.delattr(Network, "on_image")
    again = Campaign(photos, tmp_path / "labels.csv", encoder=Encoder(embed=model))
    assert sorted(again.labels.known) == sorted(11 - rows)
    assert again.predict().predictions.tolist() == ["blue"] * 6 + ["red"] * 6


def test_a_column_of_paths_is_a_pool_whose_model_predicts_a_folder(model, photos, tmp_path):
    paths = [f"photos/{row}.png" for row in range(12)]
    pd.DataFrame({"path": paths, "price": range(12)}).to_csv(pool := tmp_path / "pool.csv", index=False)
    encoder = Encoder(image="path", embed=model)
    np.testing.assert_array_equal(encoder.fit_transform(pool), Encoder(embed=model).fit_transform(photos))
    campaign = Campaign(pool, encoder=encoder)
    campaign.tell([0, 1, 10, 11], ["red", "red", "blue", "blue"])
    assert campaign.predict(on=photos).predictions.tolist() == ["red"] * 6 + ["blue"] * 6
    campaign.save(tmp_path / "labels.csv")
    (photos / "0.png").rename(photos / "first.png")
    pool.write_text(pool.read_text().replace("/0.png", "/first.png"))
    assert sorted(Campaign(pool, tmp_path / "labels.csv", encoder=encoder).labels.known) == [0, 1, 10, 11]


def test_a_broken_photo_is_named_and_can_be_left_out(model, photos):
    (photos / "3.png").write_bytes(b"\x89PNG")
    Image.new("RGB", (1, 30_000)).save(photos / "strip.png")
    with pytest.raises(InputError, match=r"row 3 \(.*'3.png' \(damaged.*skip_bad_rows"):
        Campaign(photos, encoder=Encoder(embed=model)).select(2)
    with pytest.warns(TableWarning, match="'3.png'"):
        picks = Campaign(photos, encoder=Encoder(embed=model, skip_bad_rows=True)).select(12)
    assert set(range(13)) - set(picks.indices) == {3}


def test_no_code_or_pickle_of_a_model_is_run(model, photos, tmp_path):
    own = shutil.copytree(model, tmp_path / "own")
    config = json.loads((own / "config.json").read_text())
    (own / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for change, why in [
        (
            {"model_type": "own", "auto_map": {"AutoConfig": "custom.A", "AutoModel": "custom.B"}},
            "code of its own",
        ),
        ({"transformers_weights": "adapter_model.bin"}, "transformers_weights"),
        ({"num_hidden_layers": 2}, "no weights for"),
    ]:
        (own / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(InputError, match=why):
            Encoder(embed=own).fit(photos)
    assert not (tmp_path / "ran").exists()
    (own / "model.safetensors").rename(own / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled weights are never opened"):
        Encoder(embed=own).fit(photos)


def test_a_text_model_with_no_onnx_file_runs_through_transformers(
    torch, transformers, model, photos, tmp_path
):
    from tokenizers import Tokenizer, models, pre_tokenizers

    network = transformers.BertModel(
        transformers.BertConfig(**SIZES, vocab_size=3, intermediate_size=8)
    ).eval()
    network.save_pretrained(own := tmp_path / "text")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "lost": 1, "card": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(own / networks.TOKENIZER))
    frame = pd.DataFrame({"text": ["lost my card", "card"]})
    expected = network(torch.tensor([[1, 0, 2]])).last_hidden_state[0].mean(0).detach().numpy()
    X = Encoder(text="text", embed=own).fit_transform(frame)
    np.testing.assert_allclose(X[0], expected / np.linalg.norm(expected), atol=1e-5)
    with pytest.raises(InputError, match="cannot use the device 'cuda:99'"):
        Encoder(text="text", embed=own, device="cuda:99").fit(frame)
    with pytest.raises(InputError, match="not for images"):
        Encoder(embed=own).fit(photos)
    with pytest.raises(InputError, match="not for text"):
        Encoder(text="text", embed=model).fit(frame)


def test_the_device_is_passed_to_torch(torch, model, photos, monkeypatch):
    moved, move = [], torch.nn.Module.to
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, to: moved.append(to) or move(module, to))
    X = Encoder(embed=model, device="cpu:0").fit_transform(photos)
    assert moved[-1] == "cpu:0"
    monkeypatch.setenv("NUCAL_CACHE", "another")
    np.testing.assert_allclose(X, Encoder(embed=model).fit_transform(photos), atol=1e-6)


def test_without_the_extra_the_message_says_how_to_install_it(photos, tmp_path, monkeypatch):
    for name in ("model.safetensors", networks.CONFIG, networks.PREPROCESSOR):
        (tmp_path / name).write_text("{}")
    monkeypatch.setattr(networks, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install ".\[torch\]"'):
        Encoder(embed=tmp_path).fit(photos)
