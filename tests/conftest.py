import shlex
import warnings
from dataclasses import dataclass

import pytest
from cli_tools import fill, parse, points, write

import nucal
from nucal.cli.main import main


@dataclass
class Outcome:
    out: str
    err: str

    @property
    def rows(self):
        return parse(self.out)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUCAL_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def run(capsys):
    """Run a command line in this process, and check its exit status."""

    def run(line, status=0):
        found = main(shlex.split(line))
        outcome = Outcome(*capsys.readouterr())
        assert found == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(run):
    """Run a command line that must fail with one message, and return that."""

    def refused(line):
        outcome = run(line, status=2)
        assert outcome.out == ""
        assert "Traceback" not in outcome.err
        assert outcome.err.count("Error: ") == 1
        return outcome.err.split("Error: ")[1]

    return refused


@pytest.fixture
def pool():
    """Write pool.csv, and return its rows and their true labels."""
    rows, truth = points()
    write("pool.csv", rows)
    return rows, truth


@pytest.fixture
def labelled(pool, run):
    """Also write picks.csv with 8 labels filled in."""
    run("select pool.csv --budget 8 --id id -o picks.csv")
    fill("picks.csv", pool[1])
    return pool


@pytest.fixture
def gather():
    """Return the labels that the commands would find. What was said of them is in `gather.notes`."""

    def gather(*sources, pool="pool.csv", ignored=(), **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            campaign = nucal.Campaign(
                pool, list(map(str, sources)), encoder=nucal.Encoder(ignore=ignored), **options
            )
        gather.notes = [str(warning.message) for warning in caught]
        return campaign.labels

    return gather
