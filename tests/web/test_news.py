"""What the page says is true now, and its results can be read."""

import numpy as np
from cli_tools import messages, write
from page_tools import Server, give_many, in_each_browser

pytestmark = in_each_browser


def test_you_can_stop_only_while_that_is_true(open_tab, run):
    rows, topics = messages(66)  # Enough that rows are left at the stop, whatever the pace.
    truth = [topic if topic == "login" else "other" for topic in topics]
    write("pool.csv", rows)
    with Server("pool.csv -o labels.csv --find login --describe password") as server:
        while not server.panel("search")["canStop"]:
            last = server.answer_next(truth)
        tab = open_tab(server)
        tab.shows("You can stop", "#strip")
        tab.shows(f"{truth.count('login')} found")

        tab.row()
        release = tab.hold("answer")
        tab.press("ArrowRight")
        assert "You can stop" not in tab.page.inner_text("#strip")  # Not even while the skip is saved.
        release()
        tab.page.locator("#strip").wait_for(state="hidden")
        tab.press("ArrowLeft")
        tab.shows("You can stop", "#strip")
        tab.saved()
        assert "You can stop" in run("assess pool.csv --labels labels.csv --find login").out

        server.post("answer", row=last, answer="login", was="other")
        tab.page.locator("#strip").wait_for(state="hidden")
        assert "You can stop" not in run("assess pool.csv --labels labels.csv --find login").out


def test_progress_keeps_its_last_figures_while_new_ones_are_worked_out(shared, open_tab):
    tab = open_tab(shared)
    tab.click("Progress", "link")
    tab.page.locator("#part-map[aria-busy=false]").wait_for()
    tab.page.locator(".panel[aria-busy=true]").first.wait_for(state="detached")
    before, release = tab.page.inner_text(".panels"), tab.hold("progress")
    shared.answer_next(shared.truth)
    tab.page.locator("#part-map[aria-busy=true]").wait_for()
    assert tab.page.inner_text(".panels") == before
    release()
    tab.page.locator("#part-counts[aria-busy=false]").wait_for()
    assert tab.page.inner_text(".panels") != before


def rows_listed(tab, count):
    tab.shows(f"{count} row", ".summary")
    return [int(row.get_attribute("data-row")) for row in tab.page.locator(".row:visible").all()]


def test_the_best_rows_open_from_a_table_and_review_sorts_and_finds_them(open_tab):
    rows, values = messages(130)[0], (1e6 * np.random.default_rng(0).uniform(1, 2, 130)).round(2)
    rows[12]["text"], rows[120]["text"] = "my card is lost today", "I lost my card today"
    write("pool.csv", rows)
    with Server("pool.csv -o labels.csv --find highest") as server:
        labelled = [1, 12, 120, 121, 50, 60]
        for row in labelled:
            server.post("answer", row=row, answer=str(values[row]))
        ranked = sorted(labelled, key=lambda row: -values[row])
        tab = open_tab(server)
        tab.click("Progress", "link")
        tab.shows("The best rows so far")
        shown = tab.page.locator(".best-rows .value").all_inner_texts()
        assert list(map(float, shown[:5])) == values[ranked[:5]].tolist()
        tab.page.set_viewport_size({"width": 667, "height": 375})
        assert tab.page.locator("main").evaluate("(node) => node.scrollWidth <= node.clientWidth")
        tab.page.locator(f".best-rows [data-row='{ranked[1]}'] button").click()
        assert tab.row() == ranked[1]

        tab.click("Review", "link")
        assert rows_listed(tab, 6) == labelled[::-1]
        for order, wanted in [("highest first", ranked), ("lowest first", ranked[::-1])]:
            tab.page.get_by_label("Order").select_option(label=f"Sort: {order}")
            tab.shows(order, ".summary")
            assert rows_listed(tab, 6) == wanted
        for view in ("Review", "Search"):
            tab.click(view, "link")
            for query, wanted in [("#12", {12}), ("lost card", {12, 120}), ('"lost my card"', {120})]:
                tab.page.locator("input:visible[type=search]").fill(query)
                assert set(rows_listed(tab, len(wanted))) == wanted


def test_a_leak_and_the_caveats_of_an_estimate_are_told(open_tab, run):
    rows, truth = messages(120)
    write("pool.csv", [{**row, "desk": topic.upper()} for row, topic in zip(rows, truth, strict=True)])
    with Server("pool.csv -o labels.csv --classes billing,delivery,login --holdout-share 0.3") as server:
        for _ in range(40):
            server.answer_next(truth)
        tab = open_tab(server)
        tab.shows("desk", "#warning")
        tab.click("Dismiss")
        give_many(tab, truth, 1)
        assert "desk" not in tab.page.inner_text("#warning")

        tab.click("Progress", "link")
        tab.shows("--load model.nucal")
        tab.page.locator("#part-estimate[aria-busy=false]").wait_for()
        caveats = tab.page.locator("#part-estimate .caveat").all_inner_texts()
        printed = " ".join("".join(vars(run("estimate pool.csv --labels labels.csv")).values()).split())
        assert caveats
        assert all(caveat in printed for caveat in caveats)

        dots = tab.page.locator(".map circle").evaluate_all(
            "(dots) => dots.map(({cx, cy}) => [cx.baseVal.value, cy.baseVal.value])"
        )
        assert len(np.unique(np.array(dots) // 20, axis=0)) > 20  # The three desks are no three clumps.
