from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from matplotlib.image import imread
from sample_tables import quietly_encoded
from scipy import sparse
from scipy.spatial.distance import pdist

import nucal
from nucal.features.encoded import encode
from nucal.kernels import Gaussian, Precomputed
from nucal.kernels.binding import bind
from nucal.labels.labels import Labels
from nucal.picking.report import selection_page
from nucal.pools import ArrayPool
from nucal.prediction.report import prediction_page
from nucal.report.figures import plain
from nucal.report.page import render
from nucal.report.pool import flatten
from nucal.tables.reading import read_table

MARKUP = [
    "<script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "</td></table><b>bold</b> {{ 7 * 7 }} &amp;",
    r"$\frac{$ 日本語",
]
X = np.random.default_rng(0).normal(size=(40, 2))


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def origin_of(encoded, source="", labelled=(), other=None):
    labels = Labels().with_round(labelled)
    return SimpleNamespace(encoded=encoded, source=source, seed=0, labels=labels, other=other, priors=None)


def three_pages(data, labels, kernel=None, budget=8, **options):
    encoded = quietly_encoded(data, kernel=kernel)
    selection = nucal.select(encoded, budget, strategy="mmd")
    rows = selection.indices
    origin = origin_of(encoded, **options)
    yield selection_page(selection, origin)
    yield nucal.assess(encoded, rows, labels=labels)._page(origin)
    yield prediction_page(nucal.predict(encoded, rows, labels), origin)


@pytest.mark.slow
def test_pages_stand_alone_and_markup_stays_text_in_a_browser(tmp_path):
    table = read_table(pd.DataFrame({"x": X[:, 0], "<i>kind</i>": MARKUP * 10}))
    html = "".join(three_pages(table, MARKUP * 2, source=MARKUP[0]))
    intruder = "<script>document.body.append('intruder', 1 + 1)</script>"  # The page's policy must stop it.
    dom = open_page(html + intruder, tmp_path)
    loaded = Document(dom)
    assert "intruder2" not in dom
    assert "ran" not in loaded.texts
    assert [tag for tag in loaded.tags if tag in ("script", "b", "i", "link", "iframe")] == ["script"]
    assert min(map(loaded.texts.count, [*MARKUP, "<i>kind</i>", "What became of each column"])) >= 3
    assert [address[:22] for address in loaded.addresses] == ["data:image/png;base64,"] * (2 + 2 + 4)
    pixels = imread(tmp_path / "page.png")[300:650, :, :3]
    assert (np.ptp(pixels, axis=2) > 0.4).sum() > 300  # The figures' colours were drawn.


def test_control_characters_cannot_break_the_file():
    assert "a\ufffd[0m\ufffd\ufffd".encode() in render("frame.html", title="a\x1b[0m\u202e\ud800").encode()


@pytest.mark.parametrize(("data", "kernel"), [(sparse.csr_array(X), None), (Gaussian()(X), Precomputed())])
def test_any_pool_gets_its_pages_and_long_lists_are_cut(data, kernel, monkeypatch):
    monkeypatch.setattr("nucal.report.pool.MOST_MARKED", 6)
    monkeypatch.setattr("nucal.report.page._MOST_ROWS", 6)
    for html in three_pages(data, X[:8, 0], kernel):
        assert "The first 6 of 8 rows are listed" in html
        assert "used as they are" in html


def test_a_later_round_a_pool_of_one_and_no_picks():
    encoded = encode(X)
    later = replace(nucal.select(X, 3, labelled=[0, 1]), holdout=np.array([5]))
    html = selection_page(later, origin_of(encoded, labelled=[0, 1], other=X + 1))
    assert all(words in html for words in ["labelled before", "Holdout rows", "against the target"])
    assert selection_page(nucal.select(X[:1], 1), origin_of(encode(X[:1]))).count("<img") == 2
    assert selection_page(nucal.select(X, 0), origin_of(encoded)).count("<img") == 1


def test_predictions_for_other_rows_are_not_shown_with_the_pools_cells():
    table = read_table(pd.DataFrame({"x": X[:, 0]}))
    result = nucal.predict(
        table, range(30), [f"c{i % 13}" for i in range(30)], on=pd.DataFrame({"x": X[:, 1]})
    )
    html = prediction_page(result, origin_of(encode(table)))
    assert "coloured by prediction" not in html
    assert ">x<" not in html[html.index("Least sure") : html.index("Labelled rows")]


def test_the_map_of_flat_data_keeps_its_distances_and_samples_a_large_pool(monkeypatch):
    monkeypatch.setattr("nucal.report.pool.MAP_ROWS", 25)
    tilted = X @ np.linalg.qr(np.random.default_rng(1).normal(size=(5, 2)))[0].T + 1e6
    flat = flatten(bind(None, ArrayPool(tilted)), np.arange(10), seed=0)
    assert pdist(flat.at(np.arange(10)).T) == pytest.approx(pdist(X[:10]), abs=1e-6)
    assert "A random 25 of the 40 rows" in flat.caption


def test_long_names_that_start_alike_stay_apart():
    names = [plain(f"balance_not_updated_after_{end}", 18) for end in ("transfer", "deposit")]
    assert names == ["balance_…_transfer", "balance_…r_deposit"]


def test_beside_a_column_of_categories_the_maps_are_of_the_text(tmp_path):
    rng = np.random.default_rng(0)
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(40)]
    campaign = nucal.Campaign(pd.DataFrame({"text": texts, "desk": ["north", "south"] * 20}))
    picks = campaign.select(6)
    campaign.tell(picks.indices, list("ababab"))
    for name, result in {"picks": picks, "assessment": campaign.assess()}.items():
        campaign.report(result, path := tmp_path / f"{name}.html")
        assert "principal components of the text" in path.read_text()
