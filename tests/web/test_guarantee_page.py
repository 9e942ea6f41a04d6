"""The page on its way to a guarantee."""

from pathlib import Path

import numpy as np
import pytest
from cli_tools import read, write
from routes_tools import Page

import nucal
from nucal.campaign.guarantee import is_shown
from nucal.web.lineup import Picking
from nucal.web.session import Tab

pytestmark = pytest.mark.filterwarnings("ignore::nucal.messages.TableWarning")

GOAL, SIZE = 0.9, 200
TRUTH = ["ab"[row % 2] for row in range(SIZE)]
GUESSES = [truth if row % 25 else "ba"[row % 2] for row, truth in enumerate(TRUTH)]


@pytest.fixture(autouse=True)
def _pool():
    write("pool.csv", [{"id": f"r{row}", "llm": guess} for row, guess in enumerate(GUESSES)])


def start():
    return Page(picking=Picking(0, accuracy=GOAL), guess="llm", id="id").worked()


def audited(page):
    return [row for row, asking in page.store.labels.asked.items() if asking.audit]


def until(page, is_done):
    while not is_done(state := page.worked().state):
        card = state["upcoming"][0]
        assert card["isBlind"] == (card["hint"] is None) == (card["row"] in audited(page))
        page.label(TRUTH[card["row"]])
    return page


@pytest.mark.slow
def test_the_page_asks_until_the_file_and_the_download_bear_out_the_guarantee():
    page = until(start(), lambda state: state["labelled"] >= 15)
    assert 15 < page.state["labelsNeeded"] < SIZE
    page = until(start(), lambda state: state["isGuaranteed"]).written()  # After a kill.
    assert len(page.values) < 0.8 * SIZE  # So the audit shows it, and not the mere number of labels.
    assert page.panel("accuracy")["canStop"]
    Path("alone.csv").write_bytes(Path("labels.csv").read_bytes())
    campaign = nucal.Campaign("pool.csv", "alone.csv", guess="llm", id="id")
    assert campaign.assess(accuracy=GOAL).can_stop
    Path("out.csv").write_bytes(page.fetch("download", name="predictions.csv"))
    final = [line["nucal_final"] for line in read("out.csv")]
    assert final == list(campaign.predict().final)
    assert np.mean(np.array(final) == TRUTH) >= GOAL

    checked = [row for row in audited(page) if row in page.values]
    for label in (None, "?", "c"):  # Skips, refusals and corrections each withdraw it.
        for row in checked[:8]:
            page.change(row, label)
        assert not page.call("ask-skipped")["isGuaranteed"]  # It is withdrawn before it is judged again.
        assert not page.state["isGuaranteed"]
        assert not page.panel("accuracy")["canStop"]
        for _ in range(8):
            page.call("undo")
        assert page.state["isGuaranteed"]


@pytest.mark.slow
def test_a_row_stays_in_its_audit_whatever_is_done_to_it():
    page = until(start(), lambda state: state["upcoming"][0]["isBlind"])
    drawn = page.session.picking.picks(page.session.campaign(), 20)
    early, looked_up, skipped = list(drawn)[:3]
    page.change(early, "a")  # While the round is being drawn.
    changes = page.state["changes"]
    page.session.line_up(drawn, len(drawn))
    assert page.state["changes"] > changes  # So that no verdict outlives the audit that it was about.
    page.call("undo")
    page.change(looked_up, "a").change(skipped, None)
    asked = start().store.labels.asked
    assert {row: asked[row].audit for row in drawn} == {row: asking.audit for row, asking in drawn.items()}
    assert all(asking.audit for asking in drawn.values())


def is_falsely_shown(seed):
    """The guesses are just too poor, and the user skips the rows that they get wrong and looks up others."""
    rng, size = np.random.default_rng(seed), 120
    is_wrong = rng.permutation(size) < 0.2 * size
    write("pool.csv", [{"id": f"r{row}", "llm": "ab"[(row + is_wrong[row]) % 2]} for row in range(size)])
    page = Page(f"labels{seed}.csv", picking=Picking(0, accuracy=GOAL), guess="llm", id="id", seed=seed)
    session, store, tab = page.session, page.store, Tab()
    while not is_shown(store.setup, store.labels, GOAL):
        if not session.lineup.waiting:
            session.line_up(rows := session.picking.picks(session.campaign(), 40), len(rows))
            session.ask_skipped() if not rows else None
        easy = [row for row in session.lineup.askings if not is_wrong[row]]
        row = int(rng.choice(easy)) if easy and rng.random() < 0.3 else session.lineup.upcoming[0]
        is_skipped = is_wrong[row] and row not in store.passed_over and rng.random() < 0.5
        session.answer(tab, row, None if is_skipped else TRUTH[row], None, in_turn=True)
    return np.mean(store.campaign().predict().final == TRUTH[:size]) < GOAL


@pytest.mark.slow
def test_skips_and_look_ups_make_no_false_guarantee():
    assert sum(map(is_falsely_shown, range(20))) <= 3  # At 5%, more happen less than one time in fifty.
