"""Signals, pipes and packages: what goes on around a command."""

import errno
import gzip
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nucal import InputError
from nucal.cli import terminal
from nucal.messages import MissingExtraError, optional_module


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import a_part_that_is_gone", "No module named 'a_part_that_is_gone'"),
        ("raise AttributeError('_ARRAY_API not found')", "AttributeError: '_ARRAY_API not found'"),
        ("raise ImportError('DLL load failed')", "DLL load failed"),
    ],
)
def test_a_broken_extra_is_not_called_missing(tmp_path, monkeypatch, code, cause):
    Path("broken_extra.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MissingExtraError, match=f"installed but fails to import.*{cause}"):
        optional_module("broken_extra", needed_for="This", extra="x")
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[x\]"'):
        optional_module("absent_extra.part", needed_for="This", extra="x")


def test_on_windows_a_closed_pipe_is_an_invalid_argument(monkeypatch):
    class Closed(io.BytesIO):
        def writelines(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(terminal, "_abandon", lambda _: None)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Closed()))
    monkeypatch.setattr(sys, "platform", "win32")
    terminal.print_lines(["a\n"])
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(InputError, match="Invalid argument"):
        terminal.print_lines(["a\n"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP.")
@pytest.mark.parametrize(("wrapper", "status"), [([], 129), (["nohup"], 0)])
@pytest.mark.slow
def test_a_hangup_leaves_no_temporary_file(tmp_path, wrapper, status):
    (scratch := tmp_path / "scratch").mkdir()
    command = [*wrapper, sys.executable, "-m", "nucal", "select", "-", "--budget", "1", "-o", "picks.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not list(scratch.glob("nucal-*/data")) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(signal.SIGHUP)
        process.communicate(gzip.compress(b"a,b\n1,2\n3,5\n"))
    assert (process.returncode, list(scratch.iterdir())) == (status, [])


def test_picking_from_a_csv_loads_no_heavy_package():
    Path("t.csv").write_text("a,b\n1,x\n3,y\n4,x\n")
    code = (
        "import sys; from nucal.cli.main import main;"
        "status = main('select t.csv --budget 1 -o p.csv'.split());"
        "print(status, *{'pandas', 'rispy', 'rdkit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"
    assert len(Path("p.csv").read_text().splitlines()) == 2
