"""What the paper prints, to be used as settings (Table 4) or shown beside our own results (Table 1)."""

from dataclasses import dataclass

# The columns of Table 1, in each setting.
PAIRS = (("discrepancy", "mmd"), ("nuclear", "discrepancy"), ("nuclear", "mmd"))


@dataclass(frozen=True)
class Published:
    columns: int  # Those that vary.
    bandwidth: float
    log_regularisation: float
    openml_id: int
    realizable: str  # Win/tie/loss for each of PAIRS.
    agnostic: str

    def counts(self, setting: str, pair: tuple[str, str]) -> tuple[int, ...]:
        return tuple(map(int, getattr(self, setting).split()[PAIRS.index(pair)].split("/")))


PUBLISHED = {
    "vehicles": Published(18, 5.270, -3.0, 54, "0/10/0 0/10/0 0/10/0", "3/7/0 0/9/1 1/9/0"),
    "heart": Published(13, 5.906, -1.8, 49, "0/3/7 10/0/0 7/3/0", "0/10/0 0/10/0 0/10/0"),
    "sonar": Published(60, 7.084, -2.6, 40, "0/1/9 10/0/0 4/6/0", "0/3/7 8/2/0 3/7/0"),
    "thyroid": Published(5, 1.720, -2.6, 40682, "0/10/0 1/9/0 1/9/0", "0/10/0 2/8/0 2/8/0"),
    "ringnorm": Published(20, 1.778, -3.0, 1496, "0/0/10 10/0/0 10/0/0", "0/1/9 7/0/3 1/1/8"),
    "ionosphere": Published(33, 4.655, -2.2, 59, "0/0/10 10/0/0 10/0/0", "1/3/6 0/8/2 0/7/3"),
    "diabetes": Published(8, 2.955, -1.4, 37, "0/9/1 4/6/0 5/3/2", "1/9/0 0/7/3 0/8/2"),
    "twonorm": Published(20, 5.299, -2.2, 1507, "0/1/9 10/0/0 10/0/0", "0/7/3 5/5/0 7/3/0"),
    "banana": Published(2, 0.645, -2.2, 1460, "0/3/7 7/3/0 0/10/0", "2/8/0 2/8/0 6/4/0"),
    "german": Published(20, 4.217, -1.4, 31, "0/1/9 10/0/0 10/0/0", "1/9/0 1/9/0 2/8/0"),
    "splice": Published(60, 9.481, -2.6, 46, "1/9/0 9/1/0 8/2/0", "0/8/2 6/4/0 3/7/0"),
    "breast": Published(9, 4.217, -1.8, 15, "1/0/9 10/0/0 10/0/0", "0/6/4 2/8/0 1/9/0"),
}
