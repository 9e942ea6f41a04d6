"""The page of a team's agreement."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nucal.report.page import Section, listed_rows, page
from nucal.tables.table import Table
from nucal.team.agreement import Agreement, Agreements
from nucal.wording import first_few

_MOST_PAIRS = 50


def agreement_page(result: Agreement | Agreements, table: Table, source: str = "") -> str:
    """Return the page that shows how well the labellers agree, how each errs, and the disputed rows."""
    if isinstance(result, Agreement):
        sections = [Section("Findings", result.summary()), *_tables(result, table)]
    else:
        sections = [Section("Notes", result.notes)]
        for name, part in result.items():
            sections.append(Section(name, part.summary()))
            sections += [replace(own, is_minor=True) for own in _tables(part, table)]
    alpha = "Krippendorff's alpha" if isinstance(result, Agreement) else "mean alpha"
    tiles = [
        ("Unknown" if np.isnan(result.alpha) else f"{result.alpha:.2f}", alpha),
        (f"{len(result.accuracy):,}", "labellers"),
        (f"{len(result.disputed):,}", "disputed rows"),
    ]
    return page("How well the labellers agree", source, tiles, [], sections)


def _tables(result: Agreement, table: Table) -> Iterator[Section]:
    labels = result._labels
    counts = Counter(who for row in labels.answers for who in labels.given(row))

    def habit(who: str) -> str:
        slips = (f"{said} for {best} ({n:,})" for (best, said), n in result.confusions[who].most_common(3))
        return f"{result.bias[who]:+.3g}" if result.bias else first_few(slips)

    def shown(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    yield Section(
        "Labellers",
        ["These are estimates: each answer is judged by the other answers, by any ruling, and by the model."],
        ["Labeller", "Answers", "Accuracy", "Bias" if result.bias else "Commonest slips"],
        [[who, f"{counts[who]:,}", f"{share:.0%}", habit(who)] for who, share in result.accuracy.items()],
    )
    pairs = sorted(result.kappa.items(), key=lambda pair: pair[1])[:_MOST_PAIRS]
    yield Section(
        "Pairs of labellers who agree least",
        header=["Labeller", "Labeller", "Cohen's kappa"],
        rows=[[*pair, f"{kappa:.2f}"] for pair, kappa in pairs],
    )
    yield Section(
        "Classes that people confuse",
        header=["Class", "Class", "Rows that were given both"],
        rows=[[*pair, f"{count:,}"] for pair, count in result.confused.most_common(_MOST_PAIRS)],
    )
    rows = result.disputed.tolist()
    columns = {
        "Answers": [
            first_few(f"{who}: {shown(own)}" for who, own in labels.given(row).items()) for row in rows
        ],
        "Consensus": [shown(result.consensus[row]) for row in rows],
        "Deviation" if result.bias else "Chance": [
            f"{spread:.2g}" if result.bias else f"{min(spread, 0.99):.0%}"
            for spread in map(result._spread.__getitem__, rows)
        ],
    }
    yield listed_rows("Disputed rows, the least sure first", result.disputed, table, columns)
