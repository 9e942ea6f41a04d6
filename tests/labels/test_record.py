"""The record of events, and the labels that are derived from it."""

import copy
import warnings

import numpy as np
import pytest

from nucal import Campaign, InputError
from nucal.labels.record import Record
from nucal.labels.values import Answer

X = np.arange(400.0)[:, None]
KINDS = {
    "words": ({}, lambda rng: rng.choice(["cat", "dog", "Dog", "?", "eel"], p=[0.45, 0.4, 0.02, 0.03, 0.1])),
    "class numbers": ({}, lambda rng: int(rng.integers(30))),
    "numbers as text or not": ({}, lambda rng: [0, 1, 2, "2"][rng.choice(4, p=[0.4, 0.3, 0.27, 0.03])]),
    "counts": ({}, lambda rng: int(rng.poisson(20))),
    "measurements": ({}, lambda rng: "NA" if rng.random() < 0.03 else round(rng.normal(), 1)),
    "a given task": ({"task": "regression"}, lambda rng: str(rng.integers(5))),
    "tags": ({"tags": True}, lambda rng: {tag for tag in ("a", "b", "c") if rng.random() < 0.4}),
    "properties": (
        {"properties": ["size", "kind"]},
        lambda rng: {"size": rng.normal()} if rng.random() < 0.5 else {"kind": str(rng.choice(["x", "y"]))},
    ),
}


def state(labels):
    typed = {row: (type(value), value) for row, value in labels.values.items()}
    tasks = labels.task, labels.reason, labels.tasks
    return typed, labels.refused, labels.answers, list(labels.asked.items()), tasks


@pytest.mark.parametrize("kind", KINDS)
def test_labels_that_are_kept_up_to_date_equal_those_derived_from_all_events(kind):
    (options, draw), rng = KINDS[kind], np.random.default_rng(0)
    campaign = Campaign(X, **options)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(150):
            row, label = int(rng.integers(len(X))), None if rng.random() < 0.05 else draw(rng)
            campaign.tell([row], [label], replace=True)
            assert state(campaign.labels) == state(campaign._record.settled()[0].labels)
    assert len(campaign.labels.values) > 100


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("people", [[None], [None, "ann", "bo"]])
def test_corrected_labels_equal_those_derived_from_all_events(kind, people):
    (options, draw), rng = KINDS[kind], np.random.default_rng(1)
    campaign = Campaign(X, **options)
    with warnings.catch_warnings(action="ignore"):
        for blanks in np.linspace(-1, 1, 160):  # In the end, nearly every label is taken back.
            label, who = None if rng.random() < max(2 * blanks, 0.1) else draw(rng), rng.choice(people)
            campaign.tell([rng.integers(30 // len(people))], [label], who=who, replace=True)
            assert state(campaign.labels) == state(campaign._record.settled()[0].labels)


@pytest.mark.parametrize("who", [None, "ann"])
def test_a_correction_among_common_classes_does_not_have_the_others_read_again(who, monkeypatch):
    campaign = Campaign(X)
    campaign.tell(range(20), ["cat", "dog"] * 10, who=who)
    monkeypatch.setattr(Record, "settled", None)
    campaign.tell([0, 1, 2], ["dog", None, "?"], who=who, replace=True)
    assert (campaign.labels.of([0, 1, 2]), campaign.labels.refused) == (["dog", None, None], {2})


@pytest.mark.parametrize(
    ("options", "labels"),
    [({}, ["cat", "dog"]), ({}, [0, 1, 2]), ({}, [0.5, 1.25]), ({"tags": True}, ["a", "a; b"])],
)
def test_a_label_like_the_others_does_not_have_them_read_again(options, labels, monkeypatch):
    campaign = Campaign(X, **options)
    campaign.tell(range(6 * len(labels)), labels * 6)
    monkeypatch.setattr(Record, "settled", None)
    campaign.tell([399], labels[-1:])
    assert campaign.labels.values[399] == campaign.labels.values[len(labels) - 1]


def test_a_correction_is_one_more_event_and_a_refusal_is_none():
    campaign = Campaign(X)
    campaign.tell([1, 2], ["cat", "dog"])
    before, earlier = campaign._record.events, copy.copy(campaign)
    with pytest.raises(InputError, match="replace=True"):
        campaign.tell([3, 1], ["eel", "dog"])
    assert campaign._record.events == before

    campaign.tell(1, "dog", replace=True)
    *kept, correction = campaign._record.events
    assert (tuple(kept), correction.row, correction.label.text) == (before, 1, "dog")
    assert (campaign.labels.values, earlier.labels.values) == ({1: "dog", 2: "dog"}, {1: "cat", 2: "dog"})


def test_a_withdrawn_row_takes_its_answers_with_it():
    record = Record().told([1, 2], ["cat", "dog"]).asking({1: None})
    assert (list(record.labels.asked), record.labels.values) == ([2], {2: "dog"})
    assert sum(isinstance(event, Answer) for event in record.events) == 2
