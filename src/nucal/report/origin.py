"""What a result was made from, which its table and its page draw on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from nucal.features.encoded import Encoded
from nucal.features.priors import Priors
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.picks import answer_columns, picks_columns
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

    def picks(self, rows: list[int]) -> Columns:
        return picks_columns(self.keys, self.labels, rows, self.id)

    def answers(self, rows: Mapping[str, Iterable[int]] | None = None) -> Columns:
        """Return a line for each of some labellers' rows, or by default for every answer that was given."""
        said = self.labels
        if rows is None:
            pairs = [(row, who) for who in said.labellers for row in said.answers]
            pairs = [pair for pair in pairs if said.answer(*pair) is not None]
        else:
            pairs = [(int(row), who) for who in rows for row in rows[who]]
        return answer_columns(self.keys, said, pairs, self.id)
