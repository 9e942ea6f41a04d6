"""Free text as TF-IDF."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from nucal import Encoder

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
    X = X if isinstance(X, np.ndarray) else X.toarray()
    np.testing.assert_allclose(X @ X.T, expected @ expected.T, atol=1e-12)
    assert {"note:car", "note:[card]", "note:[top up]"} <= set(encoder.get_feature_names_out())


def test_texts_that_share_no_word_are_told_apart_by_their_pieces():
    X = Encoder(text="note").fit_transform(pd.DataFrame({"note": ["refund", "refunded", "pin"]}))
    np.testing.assert_allclose(np.diag(X @ X.T), 1)
    assert X[0] @ X[1] > 0.5 > X[0] @ X[2]
