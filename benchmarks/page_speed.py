"""How soon the labelling page shows its first row, and each next one: python benchmarks/page_speed.py DATA

It drives Chromium, and wants a quiet machine. A round of `nucal select` is timed beside it. The part
"progress" starts from 5,000 labels, and compares labelling alone with labelling while a second tab shows
Progress and downloads the predictions.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nucal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_tools import Server, Tab, launched

CLASSES = 10
# Times are the browser's own, from the key event to the first frame after the change.
WATCH = """() => {
    window.times = { row: [], saved: [] };
    const due = {};
    addEventListener("keydown", ({ timeStamp }) => (due.row = due.saved = timeStamp), true);
    const watch = (name, node, isDone) => new MutationObserver(() => {
        const start = due[name];
        if (start === undefined || !isDone()) return;
        delete due[name];
        requestAnimationFrame(() => setTimeout(() => times[name].push(performance.now() - start)));
    }).observe(node, { attributes: true });
    watch("row", card, () => "row" in card.dataset);
    watch("saved", saved, () => saved.className === "good");
}"""

# Counts the times that a panel of Progress went back from its figures to a spinner.
WATCH_PANELS = """() => {
    window.blanked = 0;
    let before = 0;
    new MutationObserver(() => {
        const now = document.querySelectorAll("#view-progress .waiting").length;
        blanked += Math.max(now - before, 0);
        before = now;
    }).observe(document.querySelector("#view-progress"), { childList: true, subtree: true });
}"""
OPEN_PROGRESS = """async () => {
    const [start, view] = [performance.now(), document.querySelector("#view-progress")];
    location.hash = "progress";
    do await new Promise(requestAnimationFrame); while (view.hidden || view.querySelector(".waiting"));
    return performance.now() - start;
}"""
PARTS = ["first", "next", "progress"]


def round_seconds(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "nucal", "select", *map(str, arguments), "--budget", "10"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def first_row(browser, data, folder):
    pool = folder / "texts.csv"
    pd.read_csv(data / "embeddings" / "banking77_text.csv")[["text"]].to_csv(pool, index=False)
    times = []
    for repeat in range(3):
        with browser.new_context() as context:
            start = time.perf_counter()
            with Server(f"texts.csv -o first{repeat}.csv", cwd=folder, stderr=subprocess.DEVNULL) as server:
                Tab(context, server.address, real_time=True).row(look=0)
                times.append(time.perf_counter() - start)
    print(f"First row of 6,000 texts: {np.median(times):.1f} s (median of 3; slowest {max(times):.1f} s)")
    print(f"  nucal select for 10 rows: {round_seconds(pool):.1f} s")


def made_pool(folder, rows):
    """Write pool.npy, and return its classes."""
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=rows)
    centres = rng.standard_normal((CLASSES, 384), np.float32)
    np.save(folder / "pool.npy", centres[truth] + 5 * rng.standard_normal((rows, 384), np.float32))
    return truth


def serving(folder, output):
    arguments = f"pool.npy -o {output} --classes {','.join(map(str, range(CLASSES)))}"
    return Server(arguments, cwd=folder, stderr=subprocess.DEVNULL)


def watched_tab(browser, server):
    tab = Tab(browser.new_context(), server.address, real_time=True)
    tab.row()
    tab.page.evaluate(WATCH)
    return tab


def label_and_time(tab, truth, labels, pace, before_each=lambda: None):
    for _ in range(labels):
        due = time.perf_counter() + 1 / pace
        before_each()
        tab.press(str(truth[tab.row(look=0)]))
        tab.row(look=300)  # The page takes no answer to a row that has only just appeared.
        time.sleep(max(due - time.perf_counter(), 0))
    tab.saved()
    times = tab.page.evaluate("[times.row.splice(0), times.saved.splice(0)]")
    for own, words in zip(times, ("key to next row", "key to saved"), strict=True):
        print(f"  {words:16}", *(f"{ms:6.0f}" for ms in np.percentile(own, [50, 95, 100])))


def next_rows(browser, folder, rows, labels, pace):
    truth = made_pool(folder, rows)
    print(f"{labels} labels at {pace:g} a second, on {rows:,} x 384. In ms: median, 95th percentile, slowest")
    with serving(folder, "labels.csv") as server:
        label_and_time(watched_tab(browser, server), truth, labels, pace)
    seconds = round_seconds(folder / "pool.npy", "--labels", folder / "labels.csv", "--adaptive")
    print(f"  nucal select --adaptive for 10 more rows: {1000 * seconds:,.0f}")


def beside_progress(browser, folder, rows, labels, pace, known=5000):
    truth, campaign = made_pool(folder, rows), nucal.Campaign(folder / "pool.npy")
    picks = campaign.select(known - known // 20, holdout=known // 20, strategy="random")
    done = np.append(picks.indices, picks.holdout)
    campaign.tell(done, truth[done])
    campaign.save(folder / "many.csv")
    print(f"From {known:,} labels on {rows:,} x 384, at {pace:g} a second. In ms: median, 95th, slowest")
    with serving(folder, "many.csv") as server:
        tab = watched_tab(browser, server)
        print(f"{labels} labels alone")
        label_and_time(tab, truth, labels, pace)

        other = Tab(browser.new_context(), server.address, real_time=True)
        other.row()
        print(f"Progress has every panel after {other.page.evaluate(OPEN_PROGRESS):,.0f} ms the first time")
        other.page.evaluate("location.hash = 'label'")
        tab.press(str(truth[tab.row()]))
        tab.saved()
        other.page.reload()
        other.row()
        print(f"  and after {other.page.evaluate(OPEN_PROGRESS):,.0f} ms once there is a new label")

        downloads, button = [], other.page.locator(".results .heading button").first
        other.page.on("download", lambda download: downloads.append(download))
        other.page.evaluate(WATCH_PANELS)
        print(f"{labels} labels while another tab shows Progress and keeps downloading")
        label_and_time(tab, truth, labels, pace, lambda: button.evaluate("(button) => button.click()"))
        print(f"  downloads done: {len(downloads)}; panels blanked: {other.page.evaluate('blanked')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds embeddings/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--labels", type=int, default=500)
    parser.add_argument("--pace", type=float, default=1, help="labels a second")
    parser.add_argument("--rows", type=int, default=100_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, launched() as browser:
        if "first" in given.parts:
            first_row(browser, given.data, Path(folder))
        for part, measure in (("next", next_rows), ("progress", beside_progress)):
            if part in given.parts:
                measure(browser, Path(folder), given.rows, given.labels, given.pace)
