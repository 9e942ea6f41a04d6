"""The cost of one `tell`, and of one save on the page, at 5,000 labels, over its cost at 500."""

import json
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

import nucal
from nucal.campaign.campaign import setup_of
from nucal.labels.labels import Asking
from nucal.web.lineup import Picking
from nucal.web.links import Links
from nucal.web.routes import Routes
from nucal.web.session import Session
from nucal.web.store import Store

KINDS = {
    "classes": ({}, lambda row: f"class {row % 10}"),
    "class numbers": ({}, lambda row: row % 77),
    "measurements": ({}, lambda row: row / 7),
    "tags": ({"tags": True}, lambda row: {f"tag {row % 5}", f"tag {row % 7}"}),
}


def seconds(options, label, count, who, *, correcting=False):
    campaign = nucal.Campaign(np.arange(6000.0)[:, None], **options)
    campaign.tell(range(count), [label(row) for row in range(count)], who=who)
    times = []
    for row in range(20) if correcting else range(count, count + 200):
        start = time.process_time()
        campaign.tell([row], [label(row + 1)], who=who, replace=correcting)
        times.append(time.process_time() - start)
    return np.median(times)


def saving_seconds(options, label, count):
    """Time all that the server does between a key and "Saved". The labels file follows later."""
    task = "regression" if isinstance(label(1), float) else "classification"
    campaign = nucal.Campaign(np.arange(6000.0)[:, None], task=task, **options)
    campaign.tell(range(count), [label(row) for row in range(count)])
    with tempfile.TemporaryDirectory() as folder:
        store = Store(setup_of(campaign), campaign._record, Path(folder, "labels.csv"), ())
        session, times = Session(store, Picking(0)), []
        routes = Routes(session, Links(Path(folder, "links")))
        session.line_up(dict.fromkeys(rows := range(count, count + 200), Asking()), len(rows))
        store.file.fetch(rows), session.cards.of(rows)  # The worker does this ahead.
        for row in rows:
            answer = sorted(label(row)) if options else str(label(row))
            start = time.process_time()
            json.dumps(routes.reply("answer", "", {"row": row, "answer": answer, "inTurn": True}))
            times.append(time.process_time() - start)
    return np.median(times)


if __name__ == "__main__":
    for (name, (options, label)), who in product(KINDS.items(), (None, "ann")):
        few, many = (seconds(options, label, count, who) for count in (500, 5000))
        correction = seconds(options, label, 5000, who, correcting=True)
        print(f"{name}, told by {who or 'the owner'}:", end=" ")
        print(f"{many / few:.1f} times, {1e3 * many:.2f} ms; a correction {1e3 * correction:.0f} ms")
        if who:
            few, many = (saving_seconds(options, label, count) for count in (500, 5000))
            print(f"  a save on the page: {many / few:.1f} times, {1e3 * many:.2f} ms")
