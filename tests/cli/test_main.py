import errno
import io
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from cli_tools import write

import nucal
from nucal.cli.main import built
from nucal.messages import optional_module

COMMANDS = built().commands
MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()


def failing_with(error):
    def fail(*_, **__):
        raise error

    return fail


def test_help_loads_no_heavy_package():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "nucal", "--help"], capture_output=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.decode().splitlines()}
    assert (done.returncode, b"select" in done.stdout) == (0, True)
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "pandas", "pyarrow", "sklearn", "matplotlib", "rich"}


def test_version(run):
    assert run("--version").out == f"nucal {nucal.__version__}\n"


def test_no_command_lists_the_commands(run):
    assert "select" in run("", status=2).err


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, run):
    assert f"Usage: nucal {name}" in run(f"{name} --help").out


def test_the_help_names_every_strategy_and_kernel(run):
    from nucal.kernels.base import KERNELS
    from nucal.selection.named import STRATEGIES

    text = run("select --help").out
    assert [name for name in (*STRATEGIES, *KERNELS) if name not in text or name not in MANUAL] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("selekt", "No such command"),
        ("select pool.csv", "--budget"),
        ("select pool.csv --budget 2.5", "2.5"),
        ("select pool.csv --budget 2 --bandwidth 1,5", "'1,5' is not a number"),
        ("select pool.csv --budget 2 --budgie", "No such option"),
        ("select pool.csv --budget -1", "budget is -1"),
        ("select pool.csv --budget 41", "only 40 are left"),
        ("select pool.csv --budget 2 --holdout -1", "holdout is -1"),
        ("select pool.csv --budget 30 --holdout 11", "add up to 40 or less"),
        ("select pool.csv --budget 2 --seed -1", "seed is -1"),
        ("select pool.csv --budget 2 --strategy nuclar", "Did you mean 'nuclear'"),
        ("select pool.csv --budget 2 --task regresion", "Did you mean 'regression'"),
        ("select pool.csv --budget 2 --kernel linear --bandwidth 1", "no bandwidth"),
        ("select pool.csv --budget 2 --bandwidth 0", "bandwidth is 0"),
        ("select pool.csv --budget 2 --ignore z", "Unknown column 'z'"),
        ("select pool.csv --budget 2 --candidates x", "yes, true or 1"),
        ("select pool.csv --budget 2 --adaptive", "Add --labels"),
        ("select pool.csv --budget 2 --labels idd", "Did you mean 'id'"),
        ("select pool.csv --budget 2 --labels gone.csv", "no file of labels 'gone.csv'"),
        ("select gone.csv --budget 2", "gone.csv"),
        ("select - --budget 2 --labels -", "only once"),
        ("predict pool.csv", "--labels"),
        ("predict pool.csv --labels id --model svn", "Did you mean 'svm'"),
        ("predict pool.csv --labels id -o a.json", "End its name"),
    ],
)
def test_bad_input_gets_one_message(line, message, pool, refused):
    assert message in refused(line)


def test_outputs_are_checked_before_the_pool_is_read(refused):
    Path("old.html").write_text("old")
    for command in ("select --budget 1", "predict --labels a", "assess --labels a"):
        assert "already exists" in refused(f"{command} gone.csv --report old.html")
    assert Path("old.html").read_text() == "old"


def test_labels_are_not_overwritten_unless_forced(labelled, run, refused):
    before = Path("picks.csv").read_bytes()
    assert "is an input" in refused("select pool.csv --budget 2 --labels picks.csv -o picks.csv")
    assert "already exists" in refused("select pool.csv --budget 2 -o picks.csv")
    assert "is an input" in refused("predict pool.csv --labels picks.csv -o pool.csv")
    assert Path("picks.csv").read_bytes() == before
    run("select pool.csv --budget 2 -o picks.csv --force")
    assert Path("picks.csv").read_bytes() != before == Path("picks.csv.bak").read_bytes()


def test_force_loses_neither_an_input_nor_labels(labelled, run, refused):
    pool, expected = Path("pool.csv").read_bytes(), run("predict pool.csv --labels picks.csv").out
    assert "holds labels" in refused("select pool.csv --budget 2 -o picks.csv")
    Path("picks.csv.bak").write_text("older")
    assert "picks.csv.bak2" in run("select pool.csv --budget 2 --labels picks.csv -o picks.csv --force").err
    assert run("predict pool.csv --labels picks.csv.bak2").out == expected
    run("predict pool.csv --labels picks.csv.bak2 -o pool.csv --force")
    assert (Path("pool.csv.bak").read_bytes(), Path("picks.csv.bak").read_text()) == (pool, "older")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.json"])
def test_force_keeps_no_copy_of_what_can_be_made_again(name, labelled, run):
    for budget in (2, 3):
        run(f"select pool.csv --budget {budget} -o {name} --force")
        run(f"predict pool.csv --labels picks.csv --bandwidth {budget} -o predictions.csv --force")
    assert not list(Path().glob("*.bak*"))


@pytest.mark.parametrize(
    "export",
    [
        '[{"data": {"nucal_key": "k"}, "annotations": [{"result": []}]}]',
        '[{"nucal_key": "k", "annotator": 1, "choice": "a"}]',
        '[{"id": "p001", "Label": "a"}]',
    ],
)
def test_force_keeps_labels_in_other_forms(export, pool, run):
    Path("a.json").write_text(export)
    run("select pool.csv --budget 2 -o a.json --force")
    assert Path("a.json.bak").read_text() == export


def test_a_dash_prints_a_table_that_is_otherwise_left_out(labelled, run):
    plain, more = (run(f"estimate pool.csv --labels picks.csv --id id {flag}").out for flag in ("", "-o -"))
    assert "share" in more.removeprefix(plain).splitlines()[0].split(",")
    assert not Path("-").exists()


def test_a_report_is_not_written_under_the_name_of_a_table(pool, refused):
    for name in ("picks.csv", "-"):
        assert ".html" in refused(f"select pool.csv --budget 2 --report {name}")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (PermissionError(errno.EACCES, "Permission denied", "a.csv"), 2, "a.csv: Permission denied"),
        (MemoryError(), 1, "Out of memory"),
        (EOFError("oops"), 1, "a fault in nucal"),
    ],
)
def test_failures_have_their_status(error, status, message, pool, run, monkeypatch):
    monkeypatch.setattr(nucal.Campaign, "select", failing_with(error))
    said = run("select pool.csv --budget 2 -o picks.csv", status).err
    assert message in said
    assert ("Traceback" in said) == isinstance(error, EOFError)
    assert not Path("picks.csv").exists()


@pytest.mark.parametrize("name", [name for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)])
def test_being_terminated_leaves_no_draft(name, pool, run, monkeypatch):
    number = getattr(signal, name)
    former = signal.signal(number, signal.SIG_DFL)  # The tests themselves may run under nohup.
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    with pytest.raises(SystemExit, match=str(128 + number)):
        run("select pool.csv --budget 2 -o picks.csv")
    assert signal.signal(number, former) == signal.SIG_DFL
    assert os.listdir() == ["pool.csv"]


def test_a_missing_extra_says_how_to_get_it(pool, refused, monkeypatch):
    def select(*_, **__):
        optional_module("not_installed", needed_for="This", extra="dask")

    monkeypatch.setattr(nucal.Campaign, "select", select)
    assert 'pip install ".[dask]"' in refused("select pool.csv --budget 2")


@pytest.mark.filterwarnings("default")
def test_warnings_are_plain_remarks(pool, run, monkeypatch):
    def select(*arguments, real=nucal.Campaign.select, **options):
        warnings.warn("Mind this.", stacklevel=1)
        return real(*arguments, **options)

    monkeypatch.setattr(nucal.Campaign, "select", select)
    assert "Warning: Mind this." in run("select pool.csv --budget 2").err.splitlines()


def test_a_closed_pipe_is_no_error_and_the_report_is_still_written(pool, run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert "Error" not in run("select pool.csv --budget 2 --report a.html").err
    assert Path("a.html").exists()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_obeys_nothing_in_a_table(run, monkeypatch):
    hostile = "[bold]a[/nope]:smile:\x1b]0;title\x07\x9b2J"
    write("pool.csv", [{hostile: f"{hostile}{row % 3}", "x": row * row} for row in range(30)])
    out, err = Terminal(), Terminal()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        patch.setenv("TERM", "dumb")
        run("select pool.csv --budget 2 --header --separator ,")
        run("select pool.csv --budget 2 '--[/x]\x1b[2J'", status=2)
    for shown in (out.getvalue(), err.getvalue()):
        assert r"[bold]a[/nope]:smile:\x1b]0;title\x07\x9b2J" in shown
        assert not set(shown) & set("\x1b\x07\x9b")


def test_slips_with_flags_are_explained_or_forgiven(labelled, run, refused):
    assert "one at a time" in refused("select pool.csv --budget 2 --ignore x,y")
    assert "Drop --strategy" in refused(
        "select pool.csv --budget 2 --labels picks.csv --adaptive --strategy mmd"
    )
    run("select pool.csv --budget 2 --labels=picks.csv ./picks.csv picks.csv")
