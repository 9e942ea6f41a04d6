"""Labels as other tools export them, and advice that must work when it is followed."""

import base64
import io
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nucal

CASES = Path(__file__).parents[1] / "cases"
TICKETS = CASES / "tickets.csv"
OLD_PICKS = Path(__file__).parent / "fixtures/read_otherwise"


def counts(labels):
    return Counter(labels.values.values())


def advice(message):
    return re.search(r"add (--[\w-]+ '[^']+'|--[\w-]+ [\w/:]+)", message)[1]


def test_papers_that_asreview_has_not_shown_are_unread(run):
    text = (CASES / "asreview_plain.ris").read_text().replace("PY  - 201", "N1  - Cited By: 3\nPY  - 201")
    Path("a.ris").write_text(text.replace("N1  - ASReview_not_seen\n", "", 3))
    outcome = run("assess a.ris --labels notes --find ASReview_relevant")
    assert (
        "Found 5 rows of the class 'ASReview_relevant' in 20 read; 20 are unread" in outcome.out + outcome.err
    )
    assert "You can stop" not in outcome.out + outcome.err


def test_asreviews_minus_one_is_a_blank(gather):
    Path("pool.csv").write_text("title,included,asreview_ranking\na,1,1\nb,0,2\nc,-1,3\n")
    assert gather("included").values == {0: 1, 1: 0}


def test_rayyans_decisions_count_where_the_reviewers_agree(gather, run):
    assert counts(gather("notes", pool=CASES / "rayyan.csv")) == {"Included": 5, "Excluded": 15}
    votes = ['"A"=>"Included", "B"=>"Included"', '"A"=>"Included", "B"=>"Excluded"', '"A"=>"Maybe"']
    notes = [
        *(f"Cited By: 2 | RAYYAN-INCLUSION: {{{own}}} | RAYYAN-LABELS: x" for own in votes),
        "Cited By: 9",
    ]
    frame = pd.DataFrame({"key": list("pqrs"), "title": list("abcd"), "notes": notes})
    frame.to_csv("export.csv", index=False)
    labels = gather("export.csv", pool=frame[["key", "title"]], id="key")
    assert (labels.values, len(labels.pending)) == ({0: "Included"}, 0)
    err = run(f"select {CASES / 'rayyan.csv'} --budget 1 --labels notes --find Yes").err
    assert "No row is labelled 'Yes' so far. The labels are 'Included', 'Excluded'." in err


def test_doccanos_lists_are_classes_and_blanks(gather):
    assert counts(gather("label", pool=CASES / "doccano.jsonl")) == {
        "billing": 9,
        "account": 8,
        "delivery": 7,
    }


def test_many_empty_lists_of_tags_are_doubted(run):
    command = f"estimate {CASES / 'doccano.jsonl'} --labels label --tags"
    doubt = run(command).err
    assert "36 of 60 labels are []" in doubt
    assert "Labels: 24 rows labelled" in run(f"{command} {advice(doubt)}").err


def test_only_prodigys_accepted_answers_are_labels(gather):
    lines = [json.loads(line) for line in (CASES / "prodigy.jsonl").read_text().splitlines()]
    labels = gather(CASES / "prodigy.jsonl", pool=TICKETS, id="id")
    assert labels.values == {line["id"] - 1: line["label"] for line in lines if line["answer"] == "accept"}
    assert (len(labels.values), len(labels.pending)) == (20, 0)
    assert len(gather("label", pool=CASES / "prodigy.jsonl").values) == 20
    assert len(nucal.Campaign(TICKETS, pd.DataFrame(lines), id="id").labels.values) == 20


@pytest.mark.parametrize(
    ("asked", "expected"),
    [({"label": "spam"}, {0: "spam", 1: "not spam"}), ({"accept": ["ham"], "options": []}, {0: "ham"})],
)
def test_prodigys_one_question_and_its_choices(gather, asked, expected):
    lines = ({"id": n, "answer": a, **asked} for n, a in enumerate(["accept", "reject", "ignore"], 1))
    Path("p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert gather("p.jsonl", pool=TICKETS, id="id").values == expected


@pytest.mark.parametrize("mark", ["#", "|", ", ", " | "])
def test_tags_are_parted_at_the_mark_that_joins_them(gather, mark):
    frame = pd.read_csv(CASES / "tags_hash.csv")
    frame.assign(label=frame.label.str.replace("#", mark)).to_csv("tags.csv", index=False)
    values = gather("tags.csv", pool=TICKETS, id="id", tags=True).values
    assert set().union(*values.values()) == {"account", "billing", "delivery", "urgent"}
    assert values[2] == {"delivery", "urgent"}


@pytest.mark.parametrize(
    "cells", [["a#b", "c", "d"], ["a/b", "a", "b"], ["a b", "a", "b"], ["a::b", "a", "b"]]
)
def test_an_unclear_mark_is_kept_and_the_flag_that_parts_it_works(run, cells):
    pd.DataFrame({"id": [1, 2, 3], "label": cells}).to_csv("tags.csv", index=False)
    command = f"select {TICKETS} --budget 1 --id id --labels tags.csv --tags"
    assert "Warning" not in run(f"{command} {advice(run(command).err)}").err


def test_a_mark_may_be_part_of_a_tag(gather):
    pd.DataFrame({"id": [1, 2, 3], "label": ["C#", "C##F#", "F#"]}).to_csv("tags.csv", index=False)
    values = gather("tags.csv", pool=TICKETS, id="id", tags=True, tag_separator="#").values
    assert values == {0: {"C#"}, 1: {"C#", "F#"}, 2: {"F#"}}
    assert (
        len(gather(CASES / "tags_hash.csv", pool=TICKETS, id="id", tags=True, tag_separator=";").values[2])
        == 1
    )


def test_full_width_letters_are_the_same_tag_but_a_power_is_not(gather):
    Path("tags.csv").write_text("id,label\n1,urgent\n2,ｕｒｇｅｎｔ；x²\n3,urgent;x2\n", "utf-8")
    values = gather("tags.csv", pool=TICKETS, id="id", tags=True).values
    assert set().union(*values.values()) == {"urgent", "x²", "x2"}


@pytest.mark.parametrize("flags", ["", "--id id"])
@pytest.mark.parametrize("budget", [6, 38])
def test_the_advice_for_a_renumbered_pool_works(run, refused, gather, flags, budget):
    pool = pd.DataFrame({"id": range(1, 41), "x": np.arange(40) * 1.5, "kind": list("abcd") * 10})
    pool.to_csv("pool.csv", index=False)
    run(f"select pool.csv --budget {budget} --id id -o picks.csv")
    picks = pd.read_csv("picks.csv")
    picks.assign(nucal_label=picks.x + 0.25).to_csv("picks.csv", index=False)
    (pool := pool.sample(frac=1, random_state=0).assign(id=range(1, 41))).to_csv("pool.csv", index=False)
    command = f"select pool.csv --budget 1 --labels picks.csv {flags}"
    assert advice(refused(command)) == "--ignore id"
    assert f"Labels: {budget} rows labelled" in run(f"{command} --ignore id").err
    values = gather("picks.csv", ignored="id").values
    assert list(values.values()) == [pool.x.iloc[row] + 0.25 for row in values]


@pytest.fixture
def shapes():
    return Path(shutil.copytree(CASES / "shapes", "shapes"))


def picked(pool, path, rows=(0, 1, 2)):
    campaign = nucal.Campaign(pool)
    campaign.tell(rows, ["box"] * len(rows))
    campaign.save(path)


def test_a_photo_that_was_turned_or_deleted_is_named(shapes, gather):
    picked(shapes, "picks.csv")
    Image.open(shapes / "s1.png").rotate(45).save(shapes / "s1.png")
    with pytest.raises(nucal.InputError, match=r"edited or deleted: 's1\.png'.* add id='file'"):
        gather("picks.csv", pool=shapes)
    assert len(gather("picks.csv", pool=shapes, id="file").values) == 3
    (shapes / "s1.png").unlink()
    with pytest.raises(
        nucal.InputError, match=r"deleted: 's1\.png'\. Restore them, or delete those lines\.$"
    ):
        gather("picks.csv", pool=shapes)


@pytest.mark.parametrize(
    "address", ["/data/upload/4/3fa91c00-s0.png", "/data/local-files/?d=home/shapes/s0.png", "s3://b/s0.png"]
)
def test_label_studios_addresses_name_the_pools_photos(shapes, gather, address):
    text = (CASES / "ls_uploads.json").read_text()
    Path("export.json").write_text(text.replace("/data/upload/4/3fa91c00-s0.png", address))
    assert gather("export.json", pool=shapes, id="file").values == dict(enumerate(["box", "disc"] * 3))


def test_an_upload_is_found_by_its_tidied_name_but_never_guessed(shapes, gather):
    (shapes / "s0.png").rename(shapes / "s0 (new).png")
    Path("export.json").write_text((CASES / "ls_uploads.json").read_text().replace("s0.png", "s0_new.png"))
    assert len(gather("export.json", pool=shapes, id="file").values) == 6
    (shapes / "more").mkdir()
    shutil.copy(shapes / "s7.png", shapes / "more/s1.png")
    with pytest.raises(nucal.InputError, match=r"s1\.png' .* has the name of 2 photos"):
        gather("export.json", pool=shapes, id="file")


def test_a_task_holds_its_photo_and_picks_do_not(shapes):
    picked(shapes, "tasks.json")
    kind, _, content = json.loads(Path("tasks.json").read_text())[0]["data"]["image"].partition(",")
    shown = Image.open(io.BytesIO(base64.b64decode(content)))
    assert (kind, shown.size) == ("data:image/jpeg;base64", Image.open(shapes / "s0.png").size)
    nucal.Campaign(shapes, "tasks.json").save("picks.csv")
    assert "base64" not in Path("picks.csv").read_text()


@pytest.mark.parametrize(
    ("pool", "count"),
    [
        ("hub_nopath.parquet", 3),
        ("lines.txt", 3),
        ("data_headers.sdf", 1),
        ("chats_long_prompt.jsonl", 3),
        ("qualtrics.csv", 40),
        ("wos_quotes.txt", 3),
        ("tab_header.smi", 2),
    ],
)
def test_picks_of_files_that_were_once_read_otherwise_still_open(gather, pool, count):
    assert len(gather(OLD_PICKS / f"{pool.partition('.')[0]}.csv", pool=CASES / pool).values) == count
    is_read_as_before = any("read that way again" in note for note in gather.notes)
    assert is_read_as_before == (pool in ("qualtrics.csv", "wos_quotes.txt", "tab_header.smi"))


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (["ASReview_relevant", "ASReview_not_seen", "mine"], {}, ["ASReview_relevant", "mine"]),
        (['RAYYAN-INCLUSION: {"A"=>"Included"}', "Excluded"], {}, ["Included", "Excluded"]),
        (['["a"]', "[]", "b"], {}, ["a", "b"]),
        (["[]", "a", "unlabelled"], {}, ["[]", "a", "unlabelled"]),
        (["[]", "[]", "()"], {}, ["[]", "[]", "()"]),
        (["a#b", "a", "b", "c#"], {"tags": True}, [{"a#b"}, {"a"}, {"b"}, {"c#"}]),
        (["a#b", "c#"], {"tags": True, "tag_separator": "#"}, [{"a", "b"}, {"c#"}]),
        (["a,b", "a", "b"], {"tags": True}, [{"a,b"}, {"a"}, {"b"}]),
    ],
)
def test_other_tools_cells_that_were_once_copied_into_picks(gather, stored, options, expected):
    pd.DataFrame({"id": range(1, len(stored) + 1), "nucal_label": stored}).to_csv("picks.csv", index=False)
    assert list(gather("picks.csv", pool=TICKETS, id="id", **options).values.values()) == expected


def in_a_pool(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(x=np.arange(len(frame)) ** 2)


@pytest.mark.parametrize(
    "columns",
    [
        {"final_included": [1, -1, 0], "asreview_ranking": [1, 2, 3]},
        {"answer": ["accept", "ignore", "reject"], "_input_hash": [7, 8, 9]},
        {
            "q.responses": [["a"], ["b"], ["b", "b"]],
            "q.responses.status": [["submitted"], ["draft"], ["submitted"] * 2],
        },
        {"annotation": ["a", "b", "b"], "status": ["Validated", "Discarded", "Validated"]},
        {"annotation": ["a", "b", "b"], "status": ["Validated", "Edited", "Validated"]},
        {"RAYYAN-INCLUSION": [f'{{"A"=>"{said}"}}' for said in ("Included", "Maybe", "Excluded")]},
        {"decision": ["in", "Not yet screened", "out"]},
        {"label": ["a", "unlabeled", "b"], "answer": ["", "", ""]},
        {"label": ["a", "[]", "b"]},
    ],
)
def test_each_mark_for_a_row_with_no_label(gather, columns):
    assert list(gather(next(iter(columns)), pool=in_a_pool(**columns)).values) == [0, 2]
    assert "took 1 row" in gather.notes[0]


def test_argillas_records_give_the_value_that_was_submitted(gather):
    said = [("a", "submitted"), ("b", "discarded"), ("b", "submitted")]
    a, dropped, b = ({"user_id": "u", "value": value, "status": status} for value, status in said)
    pool = in_a_pool(q=[[a, dropped], [dropped], [], [a, b], [b, b]])
    assert gather("q", pool=pool).values == {0: "a", 4: "b"}
    pool = in_a_pool(q=[json.dumps([{"value": tags, "user_id": "u"}]) for tags in (["a", "b"], [])] + ["[]"])
    assert gather("q", pool=pool, tags=True).values == {0: {"a", "b"}, 1: set()}


@pytest.mark.parametrize(
    ("word", "flags"),
    [("pending", ""), ("-", ""), ("None", ""), ("NA", ""), ("-1", ""), ("-1.0", ""), ("[]", "--tags")],
)
def test_a_search_does_not_stop_on_labels_that_may_be_blanks(run, word, flags):
    in_a_pool(label=["in", "out", "out", word, word]).to_csv("pool.csv", index=False)
    command = f"assess pool.csv --labels label --find in {flags}"
    cures = re.search(r"Do not stop yet: .* If it does, add (.*)\. If not, add (.*)\.", run(command).out)
    assert "in 3 read; 2 are unread.\nDo not stop" in run(f"{command} {cures[1]}").out
    assert "You can stop" in run(f"{command} {cures[2]}").out


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("labels", "find", "can_stop"),
    [([1, -1, -1], 1, True), (["a", "pending", "b"], "pending", True), (["in", "out", "out"], "inn", False)],
)
def test_stopping_when_every_row_came_with_a_label(labels, find, can_stop):
    assert nucal.Campaign(in_a_pool(label=labels), "label").assess(find=find).can_stop == can_stop


@pytest.mark.filterwarnings("ignore")
def test_any_word_is_a_class_in_rows_that_were_picked():
    campaign = nucal.Campaign(in_a_pool(size=[3, 1, 2]))
    campaign.tell(campaign.select(3).indices, ["in", "None", "pending"])
    assert campaign.assess(find="in").can_stop


def test_a_word_that_may_stand_for_no_label_is_doubted(run):
    in_a_pool(label=["a", "b", "TODO", "TODO"]).to_csv("pool.csv", index=False)
    command = "select pool.csv --budget 0 --labels label"
    assert "Labels: 2 rows labelled" in run(f"{command} {advice(run(command).err)}").err


@pytest.mark.parametrize(
    "form",
    [
        "['%s' '%s']",
        "('%s', '%s')",
        'c("%s", "%s")',
        '{"choices": ["%s", "%s"]}',
        '{"%s": 1, "%s": 1, "z": 0}',
    ],
)
def test_lists_as_programs_print_them(gather, form):
    assert gather("label", pool=in_a_pool(label=[form % ("a b", "c")]), tags=True).values == {0: {"a b", "c"}}


@pytest.mark.parametrize("form", ["{ , }", "[ , ]", "< >< >", "| | |", " || ", " \n ", " 、 "])
def test_tags_between_other_marks(gather, form):
    (before, mark, after), tags = form.split(" "), [["a", "b"], ["a"], ["b"]]
    pool = in_a_pool(label=[before + mark.join(own) + after for own in tags])
    assert list(gather("label", pool=pool, tags=True).values.values()) == list(map(set, tags))


@pytest.mark.filterwarnings("ignore::nucal.messages.Note")
def test_lists_in_a_series_ask_for_tags():
    with pytest.warns(match="add tags=True"):
        nucal.Campaign(TICKETS, pd.Series([["a"], ["a", "b"], ["b"]]))


@pytest.mark.parametrize(
    ("pool", "flags", "rows"),
    [("lines.txt", "--header", 59), ("qualtrics.csv", "--header", 62), ("wos_quotes.txt", "--quotes", 11)],
)
def test_the_flag_that_a_note_on_the_layout_names_works(run, pool, flags, rows):
    command = f"select {CASES / pool} --budget 1"
    assert f"use {flags}." in run(command).err
    assert int(re.search(r"(\d+) rows;", run(f"{command} {flags}").err)[1]) <= rows


def test_uploads_name_the_flag_that_matches_them(run, refused, shapes):
    assert "Add --id file." in refused(f"select shapes --budget 1 --labels {CASES / 'ls_uploads.json'}")
    in_a_pool(file=sorted(path.name for path in shapes.iterdir())).to_csv("pool.csv", index=False)
    assert (
        "6 rows labelled"
        in run(f"select pool.csv --budget 1 --id file --labels {CASES / 'ls_uploads.json'}").err
    )
