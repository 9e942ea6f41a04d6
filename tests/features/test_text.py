"""Free text as TF-IDF and word vectors."""

import subprocess
import sys
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from nucal import Campaign, Encoder, InputError, load
from nucal.arrays import inner_products
from nucal.features.treatments.text import word_vectors
from nucal.models.committee.process import parts_misfit

WORDS = ["card", "cards", "lost", "my", "top", "up", "a", "rate", "exchange", "naïve", "pin", "refund"]


def test_text_is_the_tf_idf_of_pieces_beside_that_of_words_and_pairs():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, rng.integers(1, 9))) for _ in range(60)] + ["unheard of", ""]
    new = ["my lost cardigan", "zzz", "up top up top"]
    by_piece = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True).fit(texts)
    by_term = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(
        texts
    )
    parts = [
        share**0.5 * way.transform(texts + new).toarray() for share, way in [(0.6, by_piece), (0.4, by_term)]
    ]
    expected = normalize(np.hstack(parts))

    def untidy(texts):
        return pd.DataFrame({"note": [f"({text.upper().replace(' ', ', ')})!" for text in texts]})

    encoder = Encoder(text="note").fit(untidy(texts))
    X = encoder.transform(untidy(texts + new))
    X = normalize(sparse.csr_array(X).toarray()[:, : len(by_piece.idf_) + len(by_term.idf_)])
    np.testing.assert_allclose(X @ X.T, expected @ expected.T, atol=1e-12)
    assert {"note:car", "note:[card]", "note:[top up]"} <= set(encoder.get_feature_names_out())


def test_texts_that_share_no_word_are_told_apart_by_their_pieces():
    X = Encoder(text="note").fit_transform(pd.DataFrame({"note": ["refund", "refunded", "pin"]}))
    products = inner_products(X, X)
    np.testing.assert_allclose(np.diag(products), 1)
    assert products[0, 1] > 0.3 > products[0, 2]


def test_meaning_and_opening_are_means_of_word_vectors():
    texts, vectors = ["Where is my card, my new card?", "paris", ""], word_vectors()
    tokens = [["where", "is", "my", "card", "my", "new", "card"], ["Paris"]]
    ids = [
        [vectors.tokenizer.encode(word, add_special_tokens=False).ids[0] for word in own] for own in tokens
    ]
    rows = [vectors.table[own].astype(float) for own in ids]
    means = normalize([own.sum(axis=0) for own in rows])
    openings = normalize([0.6 ** np.arange(len(own[:4])) @ normalize(own[:4, :64]) for own in rows])
    X = Encoder(text="0").fit_transform(texts).toarray()
    np.testing.assert_allclose(normalize(X[:2, -320:-64]), normalize(means - means.sum(axis=0) / 13))
    np.testing.assert_allclose(normalize(X[:2, -64:]), openings)
    assert not X[2].any()


@pytest.mark.parametrize(
    "texts",
    [
        ["Meine Karte wurde gestohlen", "Wann kommt die Überweisung an?", "Bitte sperren Sie das Konto"],
        ["Mi tarjeta fue robada ayer", "¿Cuándo llega la transferencia?", "Quiero cerrar mi cuenta"],
        ["我的卡丢了", "转账什么时候到", "请冻结账户"],
    ],
)
def test_other_languages_get_no_english_vectors(texts):
    assert "word vectors" not in Encoder(text="0").fit(texts).columns_[0].detail


ANIMALS = ["dog", "horse", "rabbit", "sheep", "goat", "wolf", "tiger", "monkey"]
VEHICLES = ["car", "truck", "bus", "van", "taxi", "bicycle", "train", "tractor"]
OPENINGS = ["where is the", "who saw the", "where was that", "who took a"]
QUESTIONS = pd.DataFrame(product(OPENINGS, ANIMALS + VEHICLES), columns=["opening", "thing"])


def taught(rows, labels):
    campaign = Campaign((QUESTIONS.opening + " " + QUESTIONS.thing).tolist(), encoder=Encoder(text="text"))
    campaign.tell(np.flatnonzero(rows), labels[rows].tolist())
    return campaign.predict()


def test_the_labels_decide_between_meaning_and_wording(monkeypatch):
    def weights(prediction):
        seats = {seat.member.name: seat for seat in prediction.model.committee_.seats}
        return seats["parts"].member.bases[0].stretch[[-65, -1]]

    is_animal, is_seen = QUESTIONS.thing.isin(ANIMALS), QUESTIONS.thing.isin(ANIMALS[:4] + VEHICLES[:4])
    by_meaning, by_opening = taught(is_seen, is_animal), taught(is_seen, QUESTIONS.opening.str[:3])
    assert np.mean(by_meaning.predictions[~is_seen] == is_animal[~is_seen]) > 0.85  # Words never labelled.
    assert np.divide(*weights(by_meaning)) > 2 * np.divide(*weights(by_opening))
    assert not any("sentence model" in note for note in by_opening.notes)

    by_meaning.save("model.nucal")
    assert load("model.nucal").predict(["who fed the cow", "who drove the jeep"]).predictions.tolist() == [
        1,
        0,
    ]
    monkeypatch.setattr(
        "nucal.features.treatments.text.word_vectors", lambda: replace(word_vectors(), digest="0")
    )
    with pytest.raises(InputError, match="other word vectors"):
        load("model.nucal").predict(["who fed the cow"])


def test_a_poor_model_of_text_offers_a_sentence_model():
    prediction = taught(QUESTIONS.index < 30, np.random.default_rng(0).choice(["a", "b"], len(QUESTIONS)))
    assert any("embed='Xenova/all-MiniLM-L6-v2'" in note for note in prediction.notes)


def test_the_gradient_of_the_parts_likelihood():
    rng = np.random.default_rng(0)
    points, Y, settings = rng.normal(size=(3, 12, 1)), rng.normal(size=(12, 2)), rng.normal(size=4)
    distances = (points - points.transpose(0, 2, 1)) ** 2
    expected = approx_fprime(settings, lambda at: parts_misfit(at, distances, Y)[0])
    np.testing.assert_allclose(parts_misfit(settings, distances, Y)[1], expected, atol=1e-5)


@pytest.mark.parametrize("density", [0.002, 0.2])
def test_products_of_sparse_rows_with_full_columns(density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 500)) * (rng.random((70, 500)) < np.where(np.arange(500) % 50, density, 0.9))
    found = inner_products(sparse.csr_array(X[:30]), sparse.csr_array(X[30:]))
    np.testing.assert_allclose(found, X[:30] @ X[30:].T, atol=1e-12)


@pytest.mark.slow
def test_tables_load_no_word_vectors_and_text_loads_no_network_client():
    program = """
import sys, nucal, pandas
nucal.select(pandas.DataFrame({"x": [1, 2, 4]}), 1)
assert not {"tokenizers", "safetensors"} & set(sys.modules)
nucal.select(["where is my card", "close the account"], 1)
assert "tokenizers" in sys.modules and not {"wordllama", "huggingface_hub", "requests"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_any_object_with_an_encoders_parameters_serves_as_one():
    pool, alike = pd.DataFrame({"a": WORDS}), SimpleNamespace(**Encoder(text="a").get_params())
    picks = [Campaign(pool, encoder=own).select(3).indices.tolist() for own in (alike, Encoder(text="a"))]
    assert picks[0] == picks[1]
    with pytest.raises(InputError, match=r"Pass a nucal\.Encoder"):
        Campaign(pool, encoder=SimpleNamespace(text="a"))
