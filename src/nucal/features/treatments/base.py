"""What a treatment is, and what those of text share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from nucal.arrays import Array, Indices, Matrix
from nucal.tables import cells
from nucal.tables.cells import Column
from nucal.tables.columnar import ColumnTable
from nucal.tables.notation import read_turns

# The sorts of odd cell, which `features/plan.py` describes. Saved profiles hold these names.
Sort = Literal["unread", "blank", "percent", "new", "same", "outside", "far", "tiny"]
Oddities = dict[Sort, Array]

_FEWEST_SAME = 5
_SYSTEM = ("system", "developer")
_JUDGED_CHATS = 100


@dataclass(frozen=True)
class ColumnReport:
    """What became of one column."""

    name: str
    treatment: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Treatment(ABC):
    """Turns one column into features, row by row: no row's features depend on its block."""

    name: str
    # For each of `oddities`, the share of the pool's cells that had it. Early saved models have none.
    profile: dict[Sort, float] | None = field(default=None, kw_only=True)

    kind: ClassVar[str]  # What a report calls it.
    is_sparse: ClassVar[bool] = False
    most_rows: ClassVar[int] = 2**15  # To encode at a time.

    @abstractmethod
    def features(self, column: Column, first_row: int) -> Matrix: ...

    @abstractmethod
    def detail(self) -> str:
        """Return what a report says of the features."""

    def feature_names(self) -> list[str]:
        return [self.name]

    def oddities(self, column: Column) -> Oddities:
        """Mark the cells of each sort that would mislead a model if its pool had few of them."""
        return {}

    def profiled(self, sample: Column) -> dict[Sort, float]:
        return shares(self.oddities(sample))

    def placed(self, table: ColumnTable) -> Self:
        """Return the same treatment for a table, which has its own spelling and its own folder."""
        return self

    def beside_others(self) -> Self:
        """Return the treatment as it should be when other columns are features too."""
        return self

    @property
    def row_values(self) -> int:
        """About how many numbers a row stores."""
        return len(self.feature_names())

    @property
    def parts(self) -> Indices:
        """Number the features' parts that the labels are to weigh. Most columns are all of part 0."""
        return np.zeros(len(self.feature_names()), np.intp)


class Fallible(Treatment):
    """A treatment without which a row means nothing.

    Its last feature is 1 for a cell that it cannot encode, and the others are then 0. That puts such a row
    far from all good ones, where it is no row's neighbour.
    """

    @abstractmethod
    def fault(self, cell: Any) -> str | None:
        """Return a cell that is bad, quoted, with what is wrong with it if that is not plain to see."""


class Constant(Treatment):
    """The one feature of a table whose rows are all alike."""

    kind = "constant"

    def features(self, column: Column, first_row: int) -> Matrix:
        return np.zeros((len(column), 1))

    def detail(self) -> str:
        return "kept, as no column tells the rows apart"


@dataclass(frozen=True, eq=False)
class Worded(Treatment):
    """A treatment of text. Of a chat it reads what is said, and not the JSON around that."""

    # "spoken" leaves out the system's turns, and "all" puts them last. With "", chats are not looked for.
    turns: str = field(default="", kw_only=True)

    kind = "text"
    most_rows = 512  # Long texts take much memory, and each block moves the progress bar.

    def oddities(self, column: Column) -> Oddities:
        """A text that was lost may have left a stand-in, such as N/A or [redacted]."""
        codes = cells.as_text(column).dictionary_encode().indices.to_numpy()
        return {"blank": cells.is_missing(column), "same": is_commonest(codes)}


def turns_to_read(sample: Column) -> str:
    """A system prompt that many chats share tells none apart, and would use up a model's tokens."""
    texts = cells.strings(cells.spread(sample, _JUDGED_CHATS))
    chats = list(filter(None, map(read_turns, texts)))
    if 2 * len(chats) <= len(texts):
        return ""
    prompts = {tuple(words for speaker, words in chat if speaker.lower() in _SYSTEM) for chat in chats}
    return "all" if len(prompts) > max(len(chats) / 2, 1) else "spoken"


def said_in(column: Column, turns: str) -> Column:
    def said(text: str) -> str:
        chat = read_turns(text)
        spoken = [words for speaker, words in chat if speaker.lower() not in _SYSTEM]
        prompts = [words for speaker, words in chat if speaker.lower() in _SYSTEM]
        return "\n".join(spoken + prompts if turns == "all" or not spoken else spoken) if chat else text

    return cells.from_texts(map(said, cells.strings(column))) if turns else column


def shares(oddities: Oddities) -> dict[Sort, float]:
    return {sort: float(marks.mean()) for sort, marks in oddities.items()}


def is_commonest(values: Array) -> Array:
    """Mark the value that recurs most, if it does so often enough to be a stand-in. NaN never does."""
    distinct, counts = np.unique(values, return_counts=True, equal_nan=False)
    return np.asarray((values == distinct[counts.argmax()]) & (counts.max() >= _FEWEST_SAME))
