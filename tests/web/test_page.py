"""From key presses in a browser, through the real server, to the labels file."""

import os

import numpy as np
import pytest
from cli_tools import TOPICS, flats, messages, read, write
from page_tools import HOSTILE, Server, give_many, saved

import nucal

pytestmark = pytest.mark.slow

FORMULA = "=1+1 <b>bold</b>"


def test_skip_cannot_label_type_ahead_and_the_mouse(shared, open_tab):
    tab, rows = open_tab(shared), []
    for act in (
        lambda: tab.press("ArrowRight"),
        lambda: tab.press("?"),
        lambda: tab.enter("DELI"),
        lambda: tab.click("login", "option"),
    ):
        rows.append(tab.row())
        act()
    tab.saved()
    lines = {int(line["nucal_row"]): line for line in read(shared.labels)}
    assert [lines[row]["nucal_label"] for row in rows] == ["", "?", "delivery", "login"]
    assert lines[rows[0]]["nucal_order"] == ""
    tab.press(*["ArrowLeft"] * 4)
    tab.saved()
    assert tab.row() == rows[0]


def test_enter_accepts_a_suggestion_and_no_holdout_row_has_one(shared, open_tab):
    tab, suggested = open_tab(shared), {}
    for _ in range(20):
        row, best = tab.row(), tab.page.locator(".option.best bdi").all_inner_texts()
        suggested[row] = best
        if best == [shared.truth[row]]:
            tab.press("Enter")
        else:
            tab.give(shared.truth[row])
    tab.saved()
    held = saved(shared.labels, "nucal_holdout").keys() & suggested.keys()
    blind = {row for row, best in suggested.items() if not best}
    assert set() < held < blind < suggested.keys()
    assert all(saved(shared.labels)[row] == shared.truth[row] for row in suggested)


def test_two_tabs_agree_and_a_stale_one_overwrites_nothing(shared, open_tab):
    one, other = open_tab(shared), open_tab(shared)
    row = one.row()
    assert other.row() == row
    other.page.route("**/api/state*", lambda route: route.fulfill(body="null"))  # It hears no news.
    give_many(one, shared.truth, 1)
    other.give(next(topic for topic in TOPICS if topic != shared.truth[row]))
    other.shows("was changed meanwhile")
    assert saved(shared.labels)[row] == shared.truth[row]
    other.page.unroute("**/api/state*")
    other.press("Escape")
    other.page.locator(f"#card[data-row='{one.row()}']").wait_for()
    assert other.page.inner_text("#count") == one.page.inner_text("#count")


def test_search_review_rename_and_hostile_text(shared, open_tab):
    tab = open_tab(shared)
    tab.row()
    tab.press("/")
    tab.enter("UNUSUAL script")
    tab.shows("1 row with these words")
    tab.page.locator("#view-search .row").click()
    assert tab.row() == 7
    tab.shows(f"{HOSTILE} unusual", "#card")
    tab.give(FORMULA)
    tab.shows(FORMULA, "#view-search")
    assert tab.page.locator(".row:focus").get_attribute("data-row") == "7"
    tab.saved()
    assert saved(shared.labels)[7] == f"'{FORMULA}"
    assert nucal.Campaign(shared.pool, shared.labels).labels.values[7] == FORMULA

    tab.click("Review", "link")
    tab.click(FORMULA)
    tab.click("Rename or merge")
    tab.enter("Login")
    tab.page.locator("#groups [aria-pressed=true]", has_text="login").wait_for()
    tab.saved()
    assert saved(shared.labels)[7] == "login"
    tab.press("Control+z")
    tab.shows(FORMULA, "#groups")
    tab.saved()
    assert saved(shared.labels)[7] == f"'{FORMULA}"
    shared.post("rename", old=FORMULA, new="login")

    tab.page.locator("#groups").get_by_text(FORMULA).wait_for(state="detached")
    tab.click("All labels")
    tab.page.keyboard.type("unusual")  # Letters go to the box from anywhere.
    tab.shows("1 row, latest first")
    tab.page.locator("#view-labels .row", has_text="login").wait_for()
    tab.page.locator("#view-labels .row").click()
    tab.shows("You said login")
    tab.row()
    tab.give(shared.truth[7])
    tab.saved()
    assert saved(shared.labels)[7] == shared.truth[7]
    assert tab.page.locator("main img, main script").count() == 0


def test_going_through_the_suspects(shared, open_tab):
    for row in set(range(100)) - saved(shared.labels).keys():  # Among few labels, none stands out.
        shared.send("answer", row=row, answer=shared.truth[row])
    shared.until(lambda state: state["isWritten"])
    before = saved(shared.labels)
    wrong = [row for row, topic in enumerate(shared.truth) if topic == "login" and row not in before][:2]
    for row in wrong:
        shared.post("answer", row=row, answer="delivery")
    tab = open_tab(shared)
    tab.row()
    tab.press("]")
    tab.click("Suspects 2")
    tab.shows("2 rows whose label the model doubts")
    tab.click("Go through these")
    tab.shows("You said delivery. The model expects login.")
    first = tab.row()
    for act in (lambda: tab.press("ArrowRight"), lambda: tab.give("login")):
        act()
        tab.shows("Suspects · 2 of 2")
        tab.press("ArrowLeft")
        assert tab.row() == first
        tab.saved()
        assert saved(shared.labels) == before | dict.fromkeys(wrong, "delivery")
    tab.give("login")
    tab.row()
    tab.press("ArrowRight")
    tab.page.get_by_role("button", name="Suspects 0").wait_for()  # A label that is kept is suspected no more.
    assert saved(shared.labels) == before | dict.fromkeys(wrong, "delivery") | {first: "login"}


def test_beyond_ten_classes_by_initials_digits_and_arrows(shared, open_tab):
    before, lined_up = saved(shared.labels), {card["row"] for card in shared.get("state")["upcoming"]}
    names = [f"{state}_{thing}" for state in ("lost", "worn") for thing in ("card", "key", "pin", "tag")]
    for name, row in zip(names, sorted(set(range(200)) - before.keys() - lined_up), strict=False):
        shared.post("answer", row=row, answer=name)
    tab = open_tab(shared)
    rows, listed = [tab.row()], tab.page.locator(".option bdi").locator("visible=true")
    assert listed.all_text_contents()[-11:] == sorted([*names, *TOPICS])
    tab.page.keyboard.type("wp")
    assert listed.all_text_contents() == ["worn_pin", "wp"]
    tab.press("Enter")
    rows.append(tab.row())
    second = tab.page.locator("[aria-keyshortcuts='2'] bdi").text_content()
    tab.press("2")
    rows.append(tab.row())
    tab.press(*["ArrowDown"] * 17, "Enter")
    tab.saved()
    assert [saved(shared.labels)[row] for row in rows] == ["worn_pin", second, "worn_tag"]
    tab.press(*["ArrowLeft"] * len(rows))
    tab.saved()
    for _ in names:
        shared.post("undo")
    assert saved(shared.labels) == before


def test_progress_and_downloads(shared, open_tab):
    tab = open_tab(shared)
    tab.row()
    tab.press("[")
    for words in ("kept from the model", "Forecast", "Large dots", "at 95% confidence"):
        tab.shows(words)
    drawn = tab.page.locator(".map").element_handle()
    tab.page.get_by_label("Split by").select_option(HOSTILE)
    tab.shows("b · login", "#part-estimate")
    assert drawn.is_visible()  # The other panels stay as they are.
    for name, path in (("Download predictions", "predictions.csv"), ("Download the model", "model")):
        with tab.page.expect_download() as download:
            tab.click(name)
        download.value.save_as(path)
    predicted = [line["nucal_prediction"] for line in read("predictions.csv")]
    assert np.mean(np.array(predicted) == shared.truth) > 0.8
    assert nucal.load("model").predict(shared.pool).predictions.tolist() == predicted


def test_a_spreadsheet_that_was_open_all_along_loses_nothing_and_is_not_overwritten(shared, open_tab):
    tab, lines = open_tab(shared), read(shared.labels)
    later = give_many(tab, shared.truth, 2)
    lines = [{**line, "note": ""} for line in lines]
    lines[0] |= {"nucal_label": "?", "note": "ask Ann"}
    os.replace(write("edited.csv", lines, delimiter=";"), shared.labels)
    later += give_many(tab, shared.truth, 1)
    first = int(lines[0]["nucal_row"])
    assert saved(shared.labels, "note") == {first: "ask Ann"}
    assert saved(shared.labels).items() >= {(first, "?"), *((row, shared.truth[row]) for row in later)}


def test_a_full_disk_is_shown_and_saves_nothing(shared, open_tab):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux can limit another process.")
    tab, before = open_tab(shared), shared.labels.read_bytes()
    row, limit = tab.row(), (shared.process.pid, resource.RLIMIT_FSIZE)
    soft, hard = resource.prlimit(*limit)
    resource.prlimit(*limit, (1000, hard))
    try:
        tab.give(shared.truth[row])
        tab.shows("That was not saved")
    finally:
        resource.prlimit(*limit, (soft, hard))
    assert (tab.page.inner_text("#saved"), shared.labels.read_bytes()) == ("Not saved", before)
    tab.press("Escape")
    assert give_many(tab, shared.truth, 1) == [row]
    assert saved(shared.labels)[row] == shared.truth[row]


def test_the_server_refuses_all_but_its_own_page(shared):
    origin, token = shared.address.rstrip("/").rsplit("/", 1)
    before, undo = shared.labels.read_bytes(), f"{shared.address}api/undo"
    for address, body, headers in [
        (f"{origin}/", None, {}),
        (f"{origin}/api/state", None, {}),
        (f"{origin}/{token[:-1]}/api/undo", b"{}", {}),
        (f"{origin}/%C3%A9/", None, {}),
        (undo, b"{}", {"Host": "example.test"}),
        (undo, b"{}", {"Host": "localhost.example.test"}),
        (undo, b"{}", {"Origin": "http://example.test"}),
        (undo, b"{}", {"Origin": "http://127.0.0.1:1"}),
        (undo, b"{}", {"Origin": "null"}),
    ]:
        assert shared.fetch(address, body, **headers)[0] == 403, (address, headers)
    for path in ("labels.csv", "../labels.csv", "%2e%2e/routes.py", "api/undo", "api/picture?row=0"):
        assert shared.fetch(shared.address + path)[0] in (400, 404, 405), path
    for body in (b"[1]", b"\xff", b'{"row": -1}', b'{"row": 200}', b'{"row": 1, "answer": {"a": 1}}'):
        assert shared.fetch(f"{shared.address}api/answer", body)[0] == 400, body
    assert shared.labels.read_bytes() == before
    status, headers, _ = shared.fetch(shared.address, Host="localhost:9000")  # As through a tunnel.
    assert (status, headers["Content-Security-Policy"][:18]) == (200, "default-src 'none'")


def test_a_second_process_is_refused_and_a_crash_loses_nothing(shared, open_tab, refused):
    rows, rents = flats(60)
    write("pool.csv", rows)
    with Server("pool.csv -o labels.csv --id ref", port=shared.port) as server:  # That port is busy.
        tab, given = open_tab(server), {}
        tab.click("Numbers")
        tab.shows("What value?")
        for _ in range(4):
            row = tab.row()
            tab.enter(f"{rents[row]:.1f}")
            tab.saved()
            given[row] = float(f"{rents[row]:.1f}")
        assert "Another nucal label" in refused("label pool.csv -o labels.csv --no-browser")
        server.kill()
        tab.shows("The server has stopped")
    assert nucal.Campaign("pool.csv", "labels.csv", id="ref").labels.values == given

    with Server("pool.csv -o labels.csv --id ref") as server:
        tab = open_tab(server)
        tab.shows("4 of 60 labelled")


def test_tags_to_the_end_of_the_pool(open_tab):
    write("pool.csv", messages(4)[0])
    with Server("pool.csv -o labels.csv --tags --classes late,rude") as server:
        tab, rows = open_tab(server), []
        tab.amend("(state) => state.upcoming.forEach((card) => card.hint = null)")  # No tag starts ticked.
        for keys in (["1", "2", "Enter"], ["ArrowRight"], ["-"], [*"new", "Enter", "1", "1", "Enter"]):
            rows.append(tab.row())
            tab.press(*keys)
        tab.shows(f"row {rows[1]}: skipped")
        tab.shows("Only skipped rows are left")
        tab.press("Enter")
        assert tab.row() == rows[1]
        tab.click("No tags")
        tab.shows("Every row is labelled")
        tab.press("ArrowLeft")
        assert tab.row() == rows[1]
        tab.press("2", "Enter")
        tab.shows("Every row is labelled")
    values = nucal.Campaign("pool.csv", "labels.csv", tags=True).labels.of(rows)
    assert values == [{"late", "rude"}, {"rude"}, set(), {"new"}]


def test_a_capped_search_for_the_highest_by_touch_and_then_random_rows(open_tab):
    rows, rents = flats(40)
    costs = [1 + number % 3 for number in range(40)]
    write("pool.csv", [{**row, "fee": cost} for row, cost in zip(rows, costs, strict=True)])
    flags = "--id ref --find highest --cost fee --group town --per-group 1"
    with Server(f"pool.csv -o labels.csv {flags}") as server:
        tab = open_tab(server, has_touch=True, is_mobile=True, viewport={"width": 390, "height": 720})

        def tap(name, role="button"):
            tab.wait(800)
            tab.page.get_by_role(role, name=name).tap()

        def measure():
            row = tab.row()
            tab.page.fill("#box", str(rents[row]))
            tap("Save")
            tab.page.locator(f"#card[data-row='{row}']").wait_for(state="detached")
            return row

        picked = [measure() for _ in range(3)]
        tab.shows("No row is left to pick")
        tab.shows(f"at a cost of {sum(costs[row] for row in picked)}")
        assert len({rows[row]["town"] for row in picked}) == 3
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 390

        tap("Progress", "link")
        tab.shows("Best so far")
        tap("Label 20 random rows")
        drawn = [measure()]
        tab.saved()
        drawn += [server.answer_next(list(map(str, rents))) for _ in range(19)]
        tab.saved()
        assert saved(column="nucal_holdout").keys() == set(drawn)


def test_properties_of_molecules(open_tab):
    pytest.importorskip("rdkit")
    write("pool.csv", [{"smiles": "C" * length + "O"} for length in range(1, 9)])
    with Server("pool.csv -o labels.csv --smiles smiles --properties yield,colour") as server:
        for name, task in [("yield", "regression"), ("colour", "classification")]:
            server.post("switch", task=task, of=name)
        tab = open_tab(server)
        first = tab.row()
        tab.page.wait_for_function("document.querySelector('#card img').naturalWidth > 0")
        tab.enter("0.5")
        server.until(lambda state: len(state["upcoming"]) > 1)
        release = tab.hold("answer")
        tab.enter("red")
        second = tab.row()  # It does not wait for the save.
        release()
        tab.press("Enter")
        tab.enter("blue")
        tab.saved()
    values = nucal.Campaign("pool.csv", "labels.csv", encoder=nucal.Encoder(smiles="smiles")).labels.values
    assert values == {first: {"yield": 0.5, "colour": "red"}, second: {"colour": "blue"}}
