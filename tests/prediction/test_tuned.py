"""The tuned model, on a tiny untrained network. One word in each text tells its class."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_tools import read
from routes_tools import Page

import nucal
from nucal import Campaign, Encoder, InputError
from nucal.features import networks

pytestmark = pytest.mark.slow  # Importing transformers takes many seconds.

WORDS = ["?", "yes", "no", *(f"w{number}" for number in range(12))]
LABELLED = 48


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    network = transformers.BertModel(transformers.BertConfig(**sizes, vocab_size=len(WORDS)))
    with torch.no_grad():  # The two words differ in two numbers, which the network drops at its end.
        table = network.embeddings.word_embeddings.weight
        table[:, :2], table[1:3] = 0, 0
        table[1:3, :2] = torch.tensor([[1.0, -1.0], [-1.0, 1.0]])
        network.encoder.layer[0].output.LayerNorm.weight[:2] = 0
    network.save_pretrained(folder := tmp_path_factory.mktemp("model"))
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / networks.TOKENIZER))
    return folder


@pytest.fixture(scope="module")
def pool():
    rng = np.random.default_rng(0)
    truth = rng.choice(["yes", "no"], 260)
    texts = [" ".join([word, *rng.choice(WORDS[3:], rng.integers(3, 6))]) for word in truth]
    return pd.DataFrame({"text": texts}), truth


def campaign_of(frame, labels, model, **options):
    campaign = Campaign(frame, encoder=Encoder(text="text", embed=model), **options)
    campaign.tell(range(len(labels)), list(labels))
    return campaign


def test_tuning_helps_and_its_saved_model_needs_no_other_file(pool, model, tmp_path, monkeypatch):
    (frame, truth), own = pool, shutil.copytree(model, tmp_path / "own")
    campaign = campaign_of(frame, truth[:LABELLED], own)
    frozen, tuned = campaign.predict(), campaign.predict(model="tuned")
    assert np.sum(tuned.predictions != truth) < np.sum(frozen.predictions != truth) / 2
    assert any("Tuning the text model helped" in note for note in tuned.notes)
    assert tuned.leave_one_out.method == "3-fold cross-validation"
    right = tuned.predictions[LABELLED:] == truth[LABELLED:]
    assert tuned.confidence[LABELLED:].mean() == pytest.approx(right.mean(), abs=0.1)
    np.testing.assert_array_equal(campaign.predict().confidence, frozen.confidence)

    tuned.save("model.nucal")
    assert sum(name.endswith(".safetensors") for name in zipfile.ZipFile("model.nucal").namelist()) == 2
    shutil.rmtree(own)
    monkeypatch.setenv("NUCAL_CACHE", "clean")
    again = nucal.load("model.nucal").predict(frame.rename(columns=str.upper))
    np.testing.assert_allclose(again.probabilities, tuned.probabilities, atol=1e-5)


def test_labels_that_can_only_be_learned_by_heart_show_that_tuning_does_not_help(pool, model):
    campaign = campaign_of(pool[0], np.random.default_rng(1).choice(["a", "b"], LABELLED), model)
    tuned = campaign.predict(model="tuned")
    assert any("did not clearly help" in note for note in tuned.notes)
    assert tuned.leave_one_out.value < 0.7
    np.testing.assert_array_equal(tuned.probabilities, campaign.predict().probabilities)


def test_a_run_after_ctrl_c_gives_what_its_seed_gave_before(pool, model, monkeypatch):
    import torch

    campaign = campaign_of(pool[0], pool[1][:LABELLED], model)
    before, steps = campaign.predict(model="tuned").confidence, iter(range(5))

    def interrupt(_):
        if next(steps, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(torch.optim.AdamW, "zero_grad", interrupt)
        with pytest.raises(KeyboardInterrupt):
            campaign.predict(model="tuned")
    np.testing.assert_array_equal(campaign.predict(model="tuned").confidence, before)
    other = campaign_of(pool[0], pool[1][:LABELLED], model, seed=1).predict(model="tuned")
    assert not np.allclose(other.confidence, before)


def test_it_works_with_names_guesses_a_holdout_and_a_blank_text(pool, model, run):
    frame, truth = pool[0].copy(), pool[1]
    frame["guess"] = np.where(np.arange(len(truth)) % 3, truth, "no")
    frame.loc[250, "text"] = ""
    frame.to_csv("pool.csv", index=False)
    flags = f"pool.csv --text text --embed {model} --classes yes,no,maybe --guess guess"
    run(f"select pool.csv --strategy random --budget {LABELLED} --holdout 20 -o picks.csv")
    picks = pd.read_csv("picks.csv", dtype=str)
    picks.assign(nucal_label=truth[picks.nucal_row.astype(int)]).to_csv("picks.csv", index=False)
    said = run(f"predict {flags} --labels picks.csv --model tuned -o all.csv --save model.nucal").err
    assert "Tuning the text model helped" in said
    written = pd.read_csv("all.csv")
    assert np.mean(written.nucal_final == truth) > 0.9
    run("predict pool.csv --load model.nucal -o again.csv")
    np.testing.assert_allclose(pd.read_csv("again.csv").nucal_confidence, written.nucal_confidence, atol=1e-4)


def test_each_tag_is_tuned_and_the_text_model_is_saved_once(pool, model):
    frame, truth = pool
    tags = campaign_of(frame, [{word} for word in truth[:LABELLED]], model, tags=True).predict(model="tuned")
    assert np.mean([own == {word} for own, word in zip(tags.tags, truth, strict=True)]) > 0.85
    tags.save("tags.nucal")
    assert Path("tags.nucal").read_bytes().count((model / "model.safetensors").read_bytes()) == 1


def test_what_cannot_be_tuned_is_refused(pool, model):
    frame, truth = pool
    for campaign, cause in [
        (campaign_of(frame, truth[:20], None), "none is in use"),
        (campaign_of(frame, np.linspace(0, 1, 20), model), "not measurements"),
        (campaign_of(frame, [], model, classes=["yes", "no"]), "at least 12 labels"),
    ]:
        with pytest.raises(InputError, match=cause):
            campaign.predict(model="tuned")


def test_a_saved_model_unpacks_nothing_but_a_models_files():
    with pytest.raises(InputError, match="no file of a model"):
        networks.unpacked({"../config.json": "{}"})


def test_the_page_offers_it_and_both_downloads_come_from_it(pool, model):
    frame, truth = pool
    frame.to_csv("pool.csv", index=False)
    assert not Page("plain.csv").state["canTune"]
    page = Page(encoder=Encoder(text="text", embed=model)).label(*truth[:LABELLED].tolist())
    assert page.state["canTune"]
    for name in ("predictions.csv", "model.nucal"):
        Path(name).write_bytes(page.fetch("download", name=name, model="tuned"))
    saved = nucal.load("model.nucal").predict(frame)
    assert any("Tuning the text model" in note for note in saved.notes)
    assert [line["nucal_prediction"] for line in read("predictions.csv")] == saved.predictions.tolist()
