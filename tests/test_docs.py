"""The manual shows what nucal really prints, its reference matches the code, and its links lead somewhere.

In a `console` block, each command is run, and the lines under it must be among those that it prints.
A `python` block is run, and a `text` block after it is what it prints. An `sh` block is not run, but the
flags of its nucal commands must exist.
"""

import dataclasses
import doctest
import glob
import importlib
import inspect
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import nucal
from nucal.cli.main import built, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGE = Path(nucal.__file__).parent
COMMANDS = built().commands

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?%?)")

# Rounding on another processor can change a pick, and with it a few answers on a small holdout.
POINTS_OF_SLACK = 4
SHARE_OF_SLACK = 0.15


def text_of(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def prose(page):
    return BLOCK.sub("", text_of(page))


def blocks(page, *languages):
    return [block for block in BLOCK.findall(text_of(page)) if block[0] in languages]


def is_close(shown, printed):
    if shown.endswith("%") != printed.endswith("%"):
        return False
    expected, found = (float(figure.replace(",", "").rstrip("%")) for figure in (shown, printed))
    return abs(expected - found) <= (POINTS_OF_SLACK if shown.endswith("%") else SHARE_OF_SLACK * expected)


def is_same_line(shown, printed):
    """The words must be the same, and the figures between them close."""
    expected, found = (FIGURE.split(" ".join(line.split())) for line in (shown, printed))
    return expected[::2] == found[::2] and all(map(is_close, expected[1::2], found[1::2]))


def check_output(shown, capsys):
    printed = "".join(capsys.readouterr())
    for line in shown:
        assert any(is_same_line(line, each) for each in printed.splitlines()), f"{line}\nis not in\n{printed}"


def run_command(line, monkeypatch):
    """Run a line in this process, since a new one would spend seconds on imports."""
    program, *words = (name for word in shlex.split(line) for name in sorted(glob.glob(word)) or [word])
    if program == "nucal":
        assert main(words) == 0, line
    else:
        assert program == "python", line
        monkeypatch.setattr(sys, "argv", words)
        runpy.run_path(str(ROOT / "examples" / words[0]), run_name="__main__")


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("Accuracy on  1,000 rows: 94.0%, RMSE 41.", True),
        ("Accuracy on 1,000 rows: 90.0%, RMSE 40.", False),
        ("Accuracy on 1,000 rows: 96.0%, RMSE 50.", False),
        ("Accuracy on 1,000 rows: 96.0, RMSE 40.", False),
        ("Recall on 1,000 rows: 96.0%, RMSE 40.", False),
    ],
)
def test_output_may_differ_only_by_a_little_in_its_figures(printed, is_same):
    assert is_same_line("Accuracy on 1,000 rows: 96.0%, RMSE 40.", printed) == is_same


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python", "console")], ids=lambda page: page.name
)
def test_examples_print_what_they_show(page, monkeypatch, capsys):
    run_command("python make_data.py", monkeypatch)
    names = {"__name__": "example"}
    for language, text in blocks(page, "python", "text", "console"):
        if language == "python":
            capsys.readouterr()
            exec(compile(text, page.name, "exec"), names)
        elif language == "text":
            check_output(text.splitlines(), capsys)
        else:
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                line, *shown = step.splitlines()
                run_command(line, monkeypatch)
                check_output(shown, capsys)


def flags_of(command):
    names = (name for each in COMMANDS[command].params for name in (*each.opts, *each.secondary_opts))
    return {name for name in names if name.startswith("--")}


def first_cells(text):
    return " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_gives_each_command_exactly_its_flags(command):
    page = prose("commands.md")
    sections = dict(section.split("\n", 1) for section in page.split("\n## "))
    introduction, _, table = sections[f"nucal {command}"].partition("\n| Flag")
    listed = introduction + first_cells(table)
    if command not in ("demo", "reproduce"):
        listed += first_cells(sections["Reading labels"] + sections["Reading a table"])
    assert set(FLAG.findall(listed)) == flags_of(command)
    assert flags_of(command) <= set(FLAG.findall(first_cells(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_flags_that_a_page_names_exist(page):
    for command, rest in re.findall(r"(?:^|`|\$ )nucal ([a-z]+) (.*?--[^`\n]*)", text_of(page), re.MULTILINE):
        if command in COMMANDS:
            assert set(FLAG.findall(rest.split("`")[0])) <= flags_of(command), f"nucal {command} {rest}"
    named = set(re.findall(f"`({FLAG.pattern})", prose(page)))
    assert named <= {"--help", "--version"}.union(*map(flags_of, COMMANDS))


def members(thing):
    if inspect.isfunction(thing):
        return set(inspect.signature(thing).parameters)
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    return {*dir(thing), *(field.name for field in fields)}


def tables_of_members():
    """A table whose first heading is a public name lists its members, or its arguments."""
    table = re.compile(r"^\| `(\w+)` \|.*\n\| ---.*\n((?:\|.*\n)+)", re.MULTILINE)
    return dict(found for page in PAGES for found in table.findall(text_of(page)))


@pytest.mark.parametrize("name", tables_of_members())
def test_the_fields_and_arguments_in_a_table_exist(name):
    thing = getattr(nucal, name)
    for member, arguments in re.findall(r"`(\w+)(\(.*?\))?`", first_cells(tables_of_members()[name])):
        assert member in members(thing)
        if arguments:
            assert set(re.findall(r"\w+", arguments)) <= members(getattr(thing, member))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_lists_every_public_name():
    page = text_of("api.md")
    names = [*nucal.__all__, *nucal.kernels.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []


@pytest.mark.parametrize(
    "source",
    [path for path in sorted(PACKAGE.rglob("*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_docstring_examples_give_what_they_show(source):
    module = importlib.import_module(".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts))
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 0) == (0, True)
