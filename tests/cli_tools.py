"""Made-up pools, and the things that a user does to files between commands."""

import csv
import io
from pathlib import Path

import numpy as np

TOPICS = {
    "billing": "invoice refund charge payment fee receipt",
    "delivery": "parcel courier late tracking address van",
    "login": "password locked account reset email code",
}


def parse(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def read(path):
    return parse(Path(path).read_bytes().decode("utf-8-sig"))


def write(path, rows, *, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def fill(path, label_of, to=None):
    """Fill in each pick's label, which is `label_of[its nucal_row]`."""
    rows = [{**row, "nucal_label": label_of[int(row["nucal_row"])]} for row in read(path)]
    return write(to or path, rows)


def positions(rows):
    return [int(row["nucal_row"]) for row in rows]


def shuffled(rows, seed=0):
    return [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]


def points(count=40, seed=0):
    """Return rows of an id and two numbers, in two clusters, and each row's cluster."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(2, size=count)
    rows = [
        {"id": f"p{row:03}", "x": f"{rng.normal(6 * side):.2f}", "y": f"{rng.normal(6 * side):.2f}"}
        for row, side in enumerate(sides)
    ]
    return rows, [("left", "right")[side] for side in sides]


def messages(count=150, seed=0):
    """Return rows of free text, and each row's topic."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(TOPICS), count).tolist()
    texts = (" ".join(rng.choice(TOPICS[topic].split(), 4)) for topic in topics)
    return [{"text": f"Hello, please help with my {text} today"} for text in texts], topics


def flats(count=200, seed=0):
    """Return a messy table of flats to let, and their rents."""
    rng = np.random.default_rng(seed)
    rows, rents = [], []
    for number in range(count):
        area, town, lift = rng.uniform(25, 120), rng.integers(3), rng.integers(2)
        rows.append(
            {
                "ref": f"{number:05}",
                "area": "" if number % 23 == 0 else f"{area:.1f}",
                "town": ("Zürich", "Málaga", "São Paulo")[town],
                "lift": ("no", "yes")[lift],
                "listed": f"2024-{rng.integers(1, 13):02}-{rng.integers(1, 29):02}",
                "agent": rng.choice(["NA", "=Homes", 'O\'Neil, "Sons"']),
                "currency": "EUR",
            }
        )
        rents.append(round(10 * area + 400 * town + 50 * lift + rng.normal(0, 20), 2))
    return rows, rents
