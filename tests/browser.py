"""Opening a page in headless Chromium."""

import os
import shutil
import subprocess

import pytest

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def open_page(html, folder):
    """Return the document as Chromium has it once it is loaded, and leave page.png in `folder`."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    page = folder / "page.html"
    page.write_text(html, encoding="utf-8")
    flags = [*QUIET.split(), f"--user-data-dir={folder / 'profile'}", "--window-size=1200,2400"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root without it.
    command = [program, *flags, f"--screenshot={folder / 'page.png'}", "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
