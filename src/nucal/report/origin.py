"""What a result was made from, which its table and its page draw on."""

from collections.abc import Callable
from dataclasses import dataclass

from nucal.features.encoded import Encoded
from nucal.features.priors import Priors
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.picks import picks_columns
from nucal.tables.table import Table
from nucal.tables.writing import Columns


@dataclass(frozen=True, eq=False)
class Origin:
    """A campaign passes this to a result's `_page`, and to its `_columns` if it has those."""

    table: Table
    labels: Labels
    other: Table | None  # The target, or the rows that were predicted in the pool's place.
    priors: Priors | None
    seed: int
    id: str | None
    keys: Keys
    encode: Callable[[], Encoded]  # Put off, since a search's page needs no features, and those may be slow.

    @property
    def encoded(self) -> Encoded:
        return self.encode()

    @property
    def source(self) -> str:
        return self.table.path.name if self.table.path else ""

    def picks(self, rows: list[int], labels: Labels | None = None) -> Columns:
        """Return the columns of a picks file, by default with the labels that the result was made from."""
        return picks_columns(self.keys, labels or self.labels, rows, self.id)
