"""Warnings of columns that are used but should not be, or the reverse."""

import uuid
import warnings

import numpy as np
import pandas as pd
import pytest

import nucal
from nucal.features.encoded import encode
from nucal.features.inputs import leaks

SMILES = ["CCO", "c1ccccc1", "CC(=O)O", "C[C@H](N)C(=O)O", "ClCCl", "C1CCCCC1", "[Na+].[Cl-]", "C#N"]
MOLECULES = [f"{'C' * n}{rest}" for n in range(5) for rest in SMILES]


def fitted(columns, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return nucal.Encoder(**options).fit(pd.DataFrame(columns))


def noise(seed=0, size=40):
    return np.random.default_rng(seed).normal(size=size)


@pytest.mark.parametrize(
    ("cells", "cure"),
    [
        (MOLECULES, "Encoder(smiles='c')"),
        ([f"{smiles} compound {n}" for n, smiles in enumerate(MOLECULES)], "Encoder(smiles='c')"),
        (SMILES * 5, "Encoder(smiles='c')"),
        ([f"photos/IMG_{n}.JPG" for n in range(40)], "Encoder(image='c')"),
        ([f"C:\\My Photos\\red rose {n}.png" for n in range(40)], "Encoder(image='c')"),
        (["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (40, 30))], "most of what"),
    ],
)
def test_a_column_that_needs_a_flag_is_named(cells, cure):
    (warning,) = fitted({"c": cells, "x": noise()}).warnings_
    assert cure in warning
    assert fitted({"c": cells, "x": noise()}, id="c").warnings_ == ()


def test_a_table_of_nothing_else_names_the_flag_too(refused):
    pd.DataFrame({"structure": ["C" * n + "C(=O)O" for n in range(40)]}).to_csv("a.csv", index=False)
    pd.DataFrame({"file": [f"{n}.png" for n in range(40)]}).to_csv("b.csv", index=False)
    assert "--smiles structure" in refused("select a.csv --budget 2")
    assert "--image file" in refused("select b.csv --budget 2")


@pytest.mark.parametrize(
    "cells",
    [
        [f"C{n:03}" for n in range(40)],
        [f"measurement-{n}" for n in range(40)],
        [str(uuid.UUID(bytes=np.random.default_rng(n).bytes(16))) for n in range(40)],
        ["NO", "CO", "ON", "BC"] * 10,
    ],
)
def test_codes_are_no_cause_for_a_warning(cells):
    assert fitted({"c": cells, "x": noise()}).warnings_ == ()


IDS = [
    "PMID",
    "pmid",
    "PubMed ID",
    "PMCID",
    "CID",
    "pubchem_cid",
    "tweetid",
    "OBJECTID",
    "SEQN",
    "MRN",
    "EAN",
]
IDS += ["Accession Number", "Entrez", "patent_no", "molregno"]
MEASUREMENTS = ["uricacid", "amount_paid", "max_bid", "lipid", "mid", "population", "reynolds_number"]
MEASUREMENTS += ["pmid_count", "centroid", "covid", "salary"]


def test_ids_are_told_from_measurements_with_the_same_values():
    values = np.random.default_rng(0).integers(10**6, 10**8, 40)
    columns = fitted(dict.fromkeys(IDS + MEASUREMENTS, values)).columns_
    assert [column.name for column in columns if column.treatment == "number"] == MEASUREMENTS
    small = {"DOI": np.arange(40) % 17, "SID": 1000 + 20 * np.arange(40), "CID": noise()}
    assert {column.treatment for column in fitted(small).columns_} == {"number"}


@pytest.mark.parametrize(
    ("name", "start", "is_smooth", "warns"),
    [
        ("cm-1", 400, False, True),
        ("Raman shift", 400, False, True),
        ("x", 400, True, True),
        ("x", 400, False, False),
        ("time", 400, True, False),
        ("x", 0, True, False),
    ],
)
def test_spectra_in_columns(name, start, is_smooth, warns):
    axis = np.arange(80)
    curves = {f"s{n}": np.sin(axis / 9 + n) if is_smooth else noise(n, 80) for n in range(6)}
    found = fitted({name: start + 2.5 * axis, **curves}).warnings_
    assert ["transpose=True" in warning for warning in found] == [True] * warns


def leaked(column, labels, count=40):
    """Return the warnings for a table of `column` and noise, whose first `count` rows have `labels`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        encoded = encode(pd.DataFrame({"c": column, "x": noise(9, len(column))}))
    return leaks(encoded, np.arange(count), np.asarray(labels)[:count])


SIZES = noise(size=300)
KINDS = np.random.default_rng(1).choice(["cat", "dog", "hen"], 300)
FIRST = np.arange(300) < 40


@pytest.mark.parametrize(
    "column",
    [
        np.where(FIRST, noise(2, 300), np.nan),
        np.where(FIRST, noise(2, 300), -1),
        np.where(FIRST, "done", ""),
        np.where(FIRST, "done", "to do"),
        [f"seen on day {row} by me" if row < 40 and row % 2 else None for row in range(300)],
    ],
)
def test_a_column_that_came_with_the_labels(column):
    (warning,) = leaked(column, KINDS)
    assert "'c' is filled in on the labelled rows" in warning


@pytest.mark.parametrize(
    ("column", "labels", "count"),
    [
        (KINDS, KINDS, 15),
        (np.unique(KINDS, return_inverse=True)[1], KINDS, 20),
        (np.char.add("kind of ", KINDS), KINDS, 40),
        (KINDS == "cat", np.where(KINDS == "cat", "in", "out"), 30),
        (np.where(np.arange(300) % 10, KINDS, ""), KINDS, 40),
        (SIZES, SIZES, 10),
        ((32 - 18 * SIZES).round(2), SIZES, 10),
        (np.exp(SIZES), SIZES, 40),
    ],
)
def test_a_column_that_repeats_the_labels(column, labels, count):
    (warning,) = leaked(column, labels, count)
    assert "'c' matches the labels" in warning


@pytest.mark.parametrize("count", [3, 6, 12, 25, 60, 295])
def test_strong_features_and_sparse_ones_are_honest(count):
    flipped = (SIZES > 0) ^ (np.arange(300) % 15 == 14)
    assert leaked(SIZES + 5 * (SIZES > 0), SIZES > 0, count) == []
    assert leaked(flipped, SIZES > 0, count) == []
    assert leaked(SIZES + 0.05 * noise(3, 300), SIZES, count) == []
    assert leaked(np.where(np.arange(300) % 4, np.nan, SIZES), KINDS, count) == []
    assert leaked(np.arange(300) == 1, np.arange(300) == 1, count) == []


def test_an_array_may_hold_its_labels_too():
    (warning,) = leaks(encode(np.c_[noise(1, 300), SIZES]), np.arange(20), SIZES[:20])
    assert warning.startswith("Column 1 matches")
