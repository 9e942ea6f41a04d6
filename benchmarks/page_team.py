"""Ten people at the labelling page, whose server is then killed: python benchmarks/page_team.py

Each sends what a browser does: an answer a second, and a poll twice a second. The wait runs from an answer to
the first reply that holds a next row. A browser shows that row sooner, as it keeps three ahead.
This wants a quiet machine. With --cpu, it reports instead the processor time of each kind of request.
"""

import argparse
import contextlib
import http.client
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import nucal
from nucal.labels.labels import Asking
from nucal.web.lineup import Picking

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_tools import Server
from routes_tools import Page

CLASSES = [f"class{number}" for number in range(10)]
TIMED = 200
SLIPS = 0.1  # The share of answers that are random.


def answer_for(truth, row, rng):
    return CLASSES[rng.integers(len(CLASSES)) if rng.random() < SLIPS else truth[row]]


def labeller(page, truth, pace, rng, killed):
    """Return the waits, the trips to the server alone, and every answer that the server called saved."""
    waits, trips, saved = [], [], {}
    time.sleep(rng.random() / pace)
    try:
        state = page.until(lambda state: state["upcoming"])
        while True:
            row, start = state["upcoming"][0]["row"], time.perf_counter()
            state = page.send("answer", row=row, answer=(answer := answer_for(truth, row, rng)), inTurn=True)
            assert "error" not in state, state
            saved[row] = answer
            trips.append(time.perf_counter() - start)
            try:
                state = state if state["upcoming"] else page.until(lambda state: state["upcoming"])
            finally:
                waits.append(time.perf_counter() - start)
            for share in (0.4, 0.9):
                time.sleep(max(start + waits[-1] + share / pace - time.perf_counter(), 0))
                page.get("state", known=state["version"])
            time.sleep(max(start + 1 / pace - time.perf_counter(), 0))
    except (OSError, http.client.HTTPException):
        if not killed.is_set():
            raise
    return waits, trips, saved


def report(words, seconds):
    figures = (f"{ms:8.1f}" for ms in 1000 * np.percentile(seconds, [50, 95, 100]))
    print(f"  {words:24}", *figures, f"  ({len(seconds):,} times)")


def at_once(names, truth, seconds, pace):
    arguments = f"pool.npy -o labels.csv --classes {','.join(CLASSES)} --labellers {','.join(names)}"
    killed, rngs = threading.Event(), np.random.default_rng(1).spawn(len(names))
    with ThreadPoolExecutor(len(names)) as team, Server(arguments, stderr=subprocess.DEVNULL) as server:
        jobs = {
            who: team.submit(labeller, server.of(who), truth, pace, rng, killed)
            for who, rng in zip(names, rngs, strict=True)
        }
        time.sleep(seconds)
        killed.set()
    waits, trips, saved = zip(*(job.result() for job in jobs.values()), strict=True)
    print(f"{len(names)} people, {seconds} s, {len(truth):,} rows. In ms: median, 95th percentile, slowest")
    report("answer to next row", np.concatenate(waits))
    report("answer to saved", np.concatenate(trips))
    kept = nucal.Campaign("pool.npy", "labels.csv").labels
    wanted = [(row, who, label) for who, own in zip(names, saved, strict=True) for row, label in own.items()]
    lost = sum(kept.answer(row, who) != label for row, who, label in wanted)
    print(f"Of {len(wanted):,} answers that were called saved, the kill lost {lost}.")
    return lost


def in_turn(names, truth, earlier):
    """Time the requests in this process, after so many earlier answers, with no picking or fitting beside."""
    rng, times = np.random.default_rng(1), defaultdict(list)
    pd.DataFrame({"x": rng.random(len(truth))}).to_csv("pool.csv", index=False)
    campaign, rows = nucal.Campaign("pool.csv"), range(earlier)
    campaign.tell(rows, [answer_for(truth, row, rng) for row in rows], who=rng.choice(names, earlier))
    campaign.save("labels.csv")
    owner = Page(team=names, classes=CLASSES, picking=Picking(0))
    fresh = dict.fromkeys(range(earlier, earlier + 2 * TIMED), Asking())
    owner.store.file.fetch(fresh)
    owner.session.line_up(fresh, len(fresh))

    def timed(words, work, *arguments, **given):
        start = time.process_time()
        result = work(*arguments, **given)
        times[words].append(time.process_time() - start)
        return result

    for turn in range(TIMED):
        page = owner.of(names[turn % len(names)])
        row = timed("poll", page.get, "state")["upcoming"][0]["row"]
        timed("answer", page.call, "answer", row=row, answer=answer_for(truth, row, rng))
        if turn % 10 == 0:
            timed("undo", page.call, "undo")
            timed("owner's poll", owner.get, "state")
    timed("writing the file, behind", owner.store.write_file)
    print(f"Processor time after {earlier:,} answers. In ms: median, 95th percentile, slowest")
    for words, seconds in times.items():
        report(words, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10)
    parser.add_argument("--pace", type=float, default=1, help="labels a second for each")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=384)
    parser.add_argument("--cpu", type=int, metavar="ANSWERS")
    given = parser.parse_args()
    rng, names = np.random.default_rng(0), [f"labeller{number}" for number in range(given.people)]
    truth = rng.integers(len(CLASSES), size=given.rows)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if given.cpu:
            sys.exit(in_turn(names, truth, given.cpu))
        centres = rng.standard_normal((len(CLASSES), given.columns), np.float32)
        np.save("pool.npy", centres[truth] + 5 * rng.standard_normal((given.rows, given.columns), np.float32))
        sys.exit(at_once(names, truth, given.seconds, given.pace) > 0)
