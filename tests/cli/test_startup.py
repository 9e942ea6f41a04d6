import subprocess
import sys
from pathlib import Path

SLOW = ["pandas", "sklearn", "matplotlib", "pyarrow.parquet"]
SLOW += [f"scipy.{name}" for name in ("optimize", "spatial", "special", "stats")]


def loaded_by(*arguments):
    program = f"import sys; from nucal.cli.main import main; main({list(arguments)}); print(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()


def test_help_and_a_plain_selection_load_only_what_they_need():
    Path("four.csv").write_text("a,b\n1,2\n3,5\n4,1\n7,7\n")
    assert "numpy" not in loaded_by("--help")
    modules = loaded_by("select", "four.csv", "--budget", "2", "-o", "picks.csv")
    assert Path("picks.csv").exists()
    assert [name for name in SLOW if name in modules] == []
