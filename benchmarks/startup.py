"""The time of a four-row `nucal select`, over that of importing the libraries that it cannot do without.

python benchmarks/startup.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 15
IMPORTS = "import numpy, pyarrow.csv, pyarrow.compute, scipy.linalg, typer"


def seconds(*arguments):
    # Both run from compiled bytecode, as installed packages do.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pool = Path(folder, "four.csv")
        pool.write_text("a,b\n1,2\n3,5\n4,1\n7,7\n")
        command = ("-m", "nucal", "select", str(pool), "--budget", "2")
        pairs = [(seconds("-c", IMPORTS), seconds(*command)) for _ in range(REPEATS + 1)][1:]
    imports, select = map(statistics.median, zip(*pairs, strict=True))
    print(f"imports {imports:.2f} s, nucal select {select:.2f} s, ratio {select / imports:.2f}")
