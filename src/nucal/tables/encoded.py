"""From whatever a user calls a pool to rows of features."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nucal.errors import InputError
from nucal.kernels import Kernel, Tanimoto
from nucal.kernels.base import is_precomputed
from nucal.kernels.binding import as_kernel, wants_raw_features
from nucal.pools import Pool
from nucal.tables.formats.arrays import ArrayTable
from nucal.tables.options import EncodeOptions
from nucal.tables.reading import read_table
from nucal.tables.table import Table

if TYPE_CHECKING:  # These bring in Arrow, which plain arrays do not need.
    from nucal.tables.columnar import ColumnTable
    from nucal.tables.plan import Plan
    from nucal.tables.treatments.base import ColumnReport


class TableWarning(UserWarning):
    """A table was used, but perhaps not as its owner meant."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A pool as features, with the kernel to use on them and the way they were made."""

    pool: Pool
    kernel: Kernel | None  # The caller's, else the one that the encoding calls for, else None.
    plan: "Plan | None" = None  # An array needs none.

    @property
    def columns(self) -> tuple["ColumnReport", ...]:
        return self.plan.columns if self.plan else ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.plan.warnings if self.plan else ()

    def alike(self, data: Any, what: str) -> Pool:
        """Return other rows, such as a target or rows to predict, encoded as the pool was."""
        return encode_alike(data, what, self.plan, self.pool.shape[1])


def encode(data: Any, *, kernel: Any = None, encoder: Any = None, warn: bool = True) -> Encoded:
    """Return `data` as features. Arrays are used as they are; an `Encoded` passes through.

    `encoder` is an `Encoder` or `EncodeOptions`. A caller that shows `Encoded.warnings` itself
    turns `warn` off.
    """
    chosen = None if kernel is None else as_kernel(kernel)
    if isinstance(data, Encoded):
        return data if chosen is None else replace(data, kernel=chosen)
    options = EncodeOptions(**encoder.get_params()) if hasattr(encoder, "get_params") else encoder
    options = options or EncodeOptions()
    table = read_table(data)
    if chosen is None and options.smiles is not None:
        chosen = Tanimoto()
    plan = fit_plan(table, options, chosen)
    if warn:
        announce([*(table.notes if table is not data else ()), *(plan.warnings if plan else ())])
    if isinstance(table, ArrayTable):
        return Encoded(table.pool, chosen)
    assert plan is not None
    return Encoded(plan.pool(_with_columns(table)), chosen, plan)


def fit_plan(table: Table, options: EncodeOptions, kernel: Kernel | None = None) -> "Plan | None":
    """Return the plan for a table with columns, or None for an array."""
    if isinstance(table, ArrayTable):
        for name, _ in options.roles():
            table.find(name)
        if options.embed is not None:
            raise InputError(f"{table.name} is an array, so it has no text to embed. Leave out --embed.")
        return None
    from nucal.tables.fitting import fit

    raw = kernel is not None and wants_raw_features(kernel)
    return fit(
        _with_columns(table), options, raw=raw, precomputed=kernel is not None and is_precomputed(kernel)
    )


def encode_alike(data: Any, what: str, plan: "Plan | None", width: int) -> Pool:
    """Encode `data` by a plan that was fitted to other rows, or check it against an array's width."""
    table = read_table(data.pool if isinstance(data, Encoded) else data)
    if isinstance(table, ArrayTable):
        if plan and not isinstance(table.data, Pool):
            raise InputError(
                f"The {what} is an array, but the pool is a table whose columns are encoded. "
                "Give both as tables with the same columns, or both as arrays."
            )
        other = table.as_pool(what)
    else:
        announce(table.notes if table is not data else ())
        adapted = plan.adapted(_with_columns(table), what) if plan else _as_it_is(_with_columns(table), what)
        announce(adapted.warnings)
        other = adapted.pool(_with_columns(table))
    if other.shape[1] != width:
        raise InputError(
            f"The {what} has {other.shape[1]} columns and the pool has {width}. Give both the same columns."
        )
    return other


def _as_it_is(table: "ColumnTable", what: str) -> "Plan":
    """Return the plan that sets a table of numbers or vectors beside an array."""
    from nucal.tables.fitting import fit

    plan = fit(table, EncodeOptions(), raw=True)
    if unfit := [report for report in plan.columns if report.treatment in ("category", "text", "date")]:
        raise InputError(
            f"The pool is an array of numbers, but the {what} has the {unfit[0].treatment} column "
            f"{unfit[0].name!r}. Give both as tables with the same columns, or both as arrays."
        )
    return plan


def _with_columns(table: Table) -> "ColumnTable":
    from nucal.tables.columnar import ColumnTable

    assert isinstance(table, ColumnTable)
    return table


def announce(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, TableWarning, stacklevel=4)
