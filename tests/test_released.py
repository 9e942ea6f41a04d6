"""All that has been released keeps working. Lines are added to released.txt, and never changed or removed."""

from pathlib import Path

import surface


def test_every_released_name_argument_field_flag_and_named_pick_remains():
    released = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()
    present = set(surface.lines())
    assert [line for line in released if line not in present] == []
