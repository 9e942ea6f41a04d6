"""The experiment in Section 5 of the paper: its data sets, its runs, and the tables and figures of those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nucal.arrays import Array, Indices
from nucal.experiments.comparison import WinTieLoss, aligned, draw_curve, mean_curve, win_tie_loss
from nucal.experiments.running import TEST_SHARE, run_all, split_rows
from nucal.kernels.base import Gaussian, decay, gram
from nucal.kernels.distances import median_of_pairs, squared_distances
from nucal.messages import InputError, listing
from nucal.models.ridge import RidgePath
from nucal.pools import ArrayPool, sample_rows
from nucal.progress import track
from nucal.report.figures import COLOURS, GREY, new_figure, picture, plain
from nucal.report.page import Picture, Section, render
from nucal.selection.named import SEARCHES
from nucal.selection.request import Request, gather
from nucal.selection.search import solve
from nucal.tables.reading import read_table
from nucal.tables.table import Table, fold_name
from nucal.tables.writing import Columns
from nucal.theory.quantities import contributions, coordinates
from nucal.validation import check_count, check_name

MOST_ROWS = 1000
QUERIES = 50
FEWEST_ROWS = math.ceil(QUERIES / (1 - TEST_SHARE))
# The columns of Table 1, in each setting.
PAIRS = (("discrepancy", "mmd"), ("nuclear", "discrepancy"), ("nuclear", "mmd"))

SETTINGS = ("realizable", "agnostic")
# The last is the MMD at the model's own bandwidth σ, as was customary, in place of the matched σ/√2.
TITLES = {
    "random": "Random",
    "nuclear": "Nuclear",
    "discrepancy": "Discrepancy",
    "mmd": "MMD",
    "mmd-customary": "MMD at σ",
}
LEARNERS = tuple(TITLES)
DECOMPOSED_AT = (1, 5, 10, 20, 30, 40, 50)
# Each group of eigenvalues, with the place of its first.
EIGENVALUE_GROUPS = {"1": 0, "2 to 9": 1, "10 to 49": 9, "50 on": 49}

_SEARCH_LABELS = 25
_SEARCH_DRAWS = 100
_SEARCH_BANDWIDTHS = 2.0 ** np.linspace(-4, 2, 25)  # In median distances.
_SEARCH_PENALTIES = np.logspace(-5, -0.2, 13)  # In steps of 0.4 decades, like the values of Table 4.

_RESULT = np.dtype(
    [
        ("errors", float, (len(SETTINGS), len(LEARNERS), QUERIES)),
        ("contributions", float, (len(DECOMPOSED_AT), len(EIGENVALUE_GROUPS))),
    ]
)
FILES = ("errors.csv", "decomposition.csv", "win-tie-loss.csv")
_TESTED = slice(4, None, 5)  # After 5, 10, … 50 queries.
_COMPARED = (*PAIRS, ("mmd", "mmd-customary"))
_SHADES = ("#D55E00", "#08519C", "#6BAED6", "#C6DBEF")


@dataclass(frozen=True)
class Published:
    """What the paper prints, to be used as settings (Table 4) or shown beside our own results (Table 1)."""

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


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    X: Array  # Standardised.
    y: Array  # -1 or 1.

    @classmethod
    def of(cls, name: str, X: Array, is_positive: Array) -> "DataSet":
        """Keep at most 1,000 rows, always the same ones, and standardise every column that varies."""
        if len(X) < FEWEST_ROWS:
            raise InputError(
                f"{name!r} has {len(X)} rows, and the protocol needs {FEWEST_ROWS} for 50 queries and a "
                "test set. Use more rows, or nucal compare with smaller budgets."
            )
        rows = sample_rows(len(X), MOST_ROWS, np.random.default_rng(0))
        X = X[rows].astype(np.float64)
        scales = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        return cls(name, (X - X.mean(axis=0)) / scales, np.where(is_positive[rows], 1.0, -1.0))

    @property
    def published(self) -> Published | None:
        """The paper's entry, if this set has the name and the width of one of its twelve."""
        entry = PUBLISHED.get(self.name)
        return entry if entry and entry.columns == self.X.any(axis=0).sum() else None


def generated(only: Sequence[str] = ()) -> list[DataSet]:
    """Return ringnorm and twonorm as Breiman (1996) defines them: always the same 1,000 rows of each."""
    rng, shift = np.random.default_rng(0), 1 / np.sqrt(20)
    first = np.arange(MOST_ROWS)[:, None] % 2 == 0
    ring, two = rng.normal(size=(2, MOST_ROWS, 20))
    sets = {
        "ringnorm": np.where(first, 2 * ring, ring + shift),
        "twonorm": two + np.where(first, 2 * shift, -2 * shift),
    }
    return [DataSet.of(name, sets[name], first[:, 0]) for name in _chosen(list(sets), only)]


def from_folder(folder: Path, only: Sequence[str] = ()) -> list[DataSet]:
    """Read every CSV file: numbers, and two classes in the column `label`, or else in the last one."""
    paths = {path.stem: path for path in folder.glob("*.[cC][sS][vV]") if not path.name.startswith(".")}
    if not paths:
        found = "holds no .csv file" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {found}. Give a folder with one CSV file for each data set.")
    names = [name for name in PUBLISHED if name in paths] + sorted(paths.keys() - PUBLISHED)
    return [_from_table(name, read_table(paths[name])) for name in _chosen(names, only)]


def _from_table(name: str, table: Table) -> DataSet:
    label = next((column for column in table.columns if fold_name(column) == "label"), table.columns[-1])
    cure = "The paper's protocol takes numbers and two classes; nucal compare takes any table."
    features = [column for column in table.columns if column != label]
    if not features:
        raise InputError(f"{table.name} has only the column {label!r}. {cure}")
    X = np.column_stack([table.numbers(column) for column in features])
    if not np.isfinite(X).all():
        row, place = np.argwhere(~np.isfinite(X))[0]
        raise InputError(f"{table.name} has no number in row {row} (from 0) of {features[place]!r}. {cure}")
    numbers = table.numbers(label)
    labels = numbers if np.isfinite(numbers).all() else np.char.strip(table.column(label))
    classes = np.unique(labels).tolist()
    if len(classes) != 2 or "" in classes:
        raise InputError(f"The column {label!r} of {table.name} holds {listing(classes)}. {cure}")
    return DataSet.of(name, X, labels == classes[1])


def from_openml(only: Sequence[str] = ()) -> list[DataSet]:
    """Fetch the paper's sets through scikit-learn, which keeps them in its own cache."""
    from sklearn.datasets import fetch_openml

    sets = []
    for name in track(_chosen(list(PUBLISHED), only), "Fetching"):
        try:
            fetched = fetch_openml(data_id=PUBLISHED[name].openml_id, as_frame=True, n_retries=1)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot fetch {name!r} from OpenML: {error}. Check the connection, or use --data."
            ) from error
        sets.append(_from_frame(name, fetched.data, fetched.target))
    return sets


def _from_frame(name: str, frame: Any, target: Any) -> DataSet:
    """Number the categories, drop incomplete rows, and set the commonest class against the rest."""
    for column in frame.select_dtypes("category"):
        values = frame[column].cat.set_categories(list("AGCT")) if name == "splice" else frame[column]
        frame = frame.assign(**{column: values.cat.codes.where(values.notna())})
    commonest = target.value_counts().index
    kept = frame.notna().all(axis=1) & target.isin(commonest[:2] if name == "vehicles" else commonest)
    return DataSet.of(name, frame[kept].to_numpy(np.float64), (target[kept] == commonest[0]).to_numpy())


def _chosen(names: list[str], only: Sequence[str]) -> list[str]:
    wanted = {check_name("data set", name, names) for name in only}
    return [name for name in names if name in wanted or not only]


@dataclass(frozen=True, eq=False)
class Task:
    """Standardised rows, their labels in each of the settings, and the model."""

    X: Array
    labels: Array  # (rows, settings)
    bandwidth: float
    regularisation: float

    @classmethod
    def of(cls, X: Array, y: Array, bandwidth: float, regularisation: float) -> "Task":
        """The realizable labels are the outputs of the model when fitted to everything."""
        matrix = gram(Gaussian(bandwidth), X)
        realizable = matrix @ _dual(matrix, y, regularisation)
        return cls(X, np.column_stack([realizable, y]), bandwidth, regularisation)


def search_hyperparameters(X: Array, y: Array, seed: int) -> Array:
    """Return the (σ, λ) with which 25 random labels best predict all other rows, on average."""
    distances = squared_distances(X, X)
    bandwidths = median_of_pairs(distances) * _SEARCH_BANDWIDTHS
    losses = np.zeros((len(bandwidths), len(_SEARCH_PENALTIES)))
    for rng in np.random.default_rng(seed).spawn(_SEARCH_DRAWS):
        order = rng.permutation(len(y))
        known, others = np.split(y[order, None], [_SEARCH_LABELS])
        to_known = distances[np.ix_(order, order[:_SEARCH_LABELS])]
        for loss, bandwidth in zip(losses, bandwidths, strict=True):
            among, cross = np.split(decay(to_known.copy(), 2 * bandwidth**2), [_SEARCH_LABELS])
            path = RidgePath(among, np.ones(_SEARCH_LABELS), fit_intercept=False).to(known)
            duals = np.hstack([path.solve(penalty)[0] for penalty in _SEARCH_PENALTIES])
            loss += ((cross @ duals - others) ** 2).mean(axis=0)
    row, column = np.unravel_index(losses.argmin(), losses.shape)
    return np.array([bandwidths[row], _SEARCH_PENALTIES[column]])


def run_once(task: Task, seed: int, run: int) -> Array:
    """Return a record of every learner's test errors, and of the random learner's error decomposition.

    No learner looks at a label, so the two settings share their picks.
    """
    pool, test = split_rows(len(task.X), round(TEST_SHARE * len(task.X)), seed, run)
    # The MMD's learner squares its kernel, which divides the bandwidth by √2.
    problem, wider = (
        gather(Request(ArrayPool(task.X[pool]), QUERIES, np.empty(0, np.intp), given_kernel=kernel))[0]
        for kernel in (Gaussian(task.bandwidth), Gaussian(task.bandwidth * math.sqrt(2)))
    )
    picks = {name: solve(problem, SEARCHES[name]) for name in ("nuclear", "discrepancy", "mmd")}
    picks["mmd-customary"] = solve(wider, SEARCHES["mmd"])
    picks["random"] = np.arange(QUERIES)  # The pool is in random order.

    result = np.zeros((), _RESULT)
    for place, name in enumerate(LEARNERS):
        result["errors"][:, place] = (_errors(task, pool[picks[name]], test) ** 2).mean(axis=0).T

    spectrum, errors = problem.points.spectrum, _errors(task, pool[:QUERIES], pool)
    features = spectrum.features[problem.candidates]
    for sums, size in zip(result["contributions"], DECOMPOSED_AT, strict=True):
        direction = coordinates(features, spectrum.variances, errors[:, size - 1, 0])
        _, terms = contributions(spectrum.variances, features[:size], direction)
        sums[:] = [group.sum() for group in np.split(terms, list(EIGENVALUE_GROUPS.values()))[1:]]
    return result


def _dual(matrix: Array, labels: Array, regularisation: float) -> Array:
    return np.linalg.solve(matrix + regularisation * len(matrix) * np.eye(len(matrix)), labels)


def _errors(task: Task, picks: Indices, rows: Indices) -> Array:
    """Return (rows, queries, settings): by how much the model errs after each query."""
    kernel, chosen = Gaussian(task.bandwidth), task.X[picks]
    among, duals = gram(kernel, chosen), np.zeros((QUERIES, QUERIES, len(SETTINGS)))
    for size in range(1, QUERIES + 1):
        duals[:size, size - 1] = _dual(among[:size, :size], task.labels[picks[:size]], task.regularisation)
    return np.asarray(np.tensordot(gram(kernel, task.X[rows], chosen), duals, 1) - task.labels[rows, None])


@dataclass(frozen=True, eq=False)
class Outcome:
    """All runs on one data set."""

    data: DataSet
    task: Task
    was_searched: bool  # Whether σ and λ come from the search, and not from Table 4.
    runs: Array  # What `run_once` returned for each.

    def errors_of(self, setting: str, learner: str) -> Array:
        return self.runs["errors"][:, SETTINGS.index(setting), LEARNERS.index(learner)]

    def counts(self, setting: str, pair: tuple[str, str]) -> tuple[WinTieLoss, tuple[int, ...] | None]:
        """Return our win/tie/loss, and the paper's if it has one."""
        first, second = (self.errors_of(setting, learner)[:, _TESTED] for learner in pair)
        entry = self.data.published if pair in PAIRS else None
        return win_tie_loss(first, second, paired=False), entry.counts(setting, pair) if entry else None


def reproduce(
    sets: Sequence[DataSet], *, runs: int, search: bool, seed: int, n_jobs: int | None, cache: Path
) -> list[Outcome]:
    """Run the protocol on each set, with the σ and λ of Table 4 if it has them and `search` is false."""
    runs, seed = check_count("number of runs", runs, least=2), check_count("seed", seed)
    unsettled = [data for data in sets if search or not data.published]
    searches = {data.name: partial(search_hyperparameters, data.X, data.y) for data in unsettled}
    found, tasks = run_all(searches, [seed], 1, "Choosing σ and λ", n_jobs, cache), {}
    for data in sets:
        entry = None if search else data.published
        settings = (entry.bandwidth, 10**entry.log_regularisation) if entry else found[data.name][0].tolist()
        with threadpool_limits(1):  # So that the realizable labels do not depend on the thread count.
            tasks[data] = Task.of(data.X, data.y, *settings)
    works = {data.name: partial(run_once, task, seed) for data, task in tasks.items()}
    records = run_all(works, range(runs), runs, "Running", n_jobs, cache)
    return [Outcome(data, task, data.name in found, records[data.name]) for data, task in tasks.items()]


def summary(outcomes: Sequence[Outcome]) -> str:
    """Return Table 1 and the test of the MMD's bandwidth, as text."""
    return aligned(_count_table(outcomes, setting, _COMPARED) for setting in SETTINGS)


def _count_table(outcomes: Sequence[Outcome], setting: str, pairs: Sequence[tuple[str, str]]) -> Section:
    def cell(among: Sequence[Outcome], pair: tuple[str, str]) -> str:
        sides = zip(*(outcome.counts(setting, pair) for outcome in among), strict=True)
        ours, *theirs = (WinTieLoss(*np.sum(side, axis=0)) for side in sides if None not in side)
        return f"{ours} ({theirs[0]})" if theirs else str(ours)

    rows = [*((outcome.data.name, [outcome]) for outcome in outcomes), ("all", outcomes)]
    header = ["data set", *(f"{TITLES[first]} vs {TITLES[second]}" for first, second in pairs)]
    body = [[name, *(cell(among, pair) for pair in pairs)] for name, among in rows]
    return Section(f"Win/tie/loss in the {setting} setting (the paper's in brackets)", (), header, body)


def raw_tables(outcomes: Sequence[Outcome]) -> dict[str, Columns]:
    """Return the columns of each file of results, by its name."""
    errors, parts, counts = [], [], []
    for outcome in outcomes:
        name = outcome.data.name
        for setting, learner in product(SETTINGS, LEARNERS):
            curves = enumerate(outcome.errors_of(setting, learner).tolist())
            errors += [[name, setting, learner, run, *curve] for run, curve in curves]
        for run, sums in enumerate(outcome.runs["contributions"].tolist()):
            parts += [[name, run, size, *own] for size, own in zip(DECOMPOSED_AT, sums, strict=True)]
        for setting, pair in product(SETTINGS, _COMPARED):
            ours, theirs = outcome.counts(setting, pair)
            counts.append([name, setting, *pair, *ours, *(theirs or [None] * 3)])
    queries = [f"mse_{size}" for size in range(1, QUERIES + 1)]
    groups = [f"eigenvalues_{group.replace(' ', '_')}" for group in EIGENVALUE_GROUPS]
    tallies = [*WinTieLoss._fields, *(f"paper_{field}" for field in WinTieLoss._fields)]
    tables = (
        _columns(["data_set", "setting", "learner", "run", *queries], errors),
        _columns(["data_set", "run", "queries", *groups], parts),
        _columns(["data_set", "setting", "learner", "against", *tallies], counts),
    )
    return dict(zip(FILES, tables, strict=True))


def _columns(header: list[str], rows: list[list[Any]]) -> Columns:
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def reproduce_page(outcomes: Sequence[Outcome], source: str) -> str:
    """Return the page. `source` says where the data came from."""
    runs, pairs = len(outcomes[0].runs), [*_COMPARED, *product(("nuclear", "mmd", "discrepancy"), ["random"])]
    less = "Test MSE less that of random picks, with 95% intervals. Lower is better."
    added = "What each group of eigenvalues adds to L_P − L_Q, for random picks and realizable labels."
    return render(
        "reproduce.html",
        title="Nuclear Discrepancy for Active Learning, reproduced",
        subtitle=f"The experiment of Viering, Krijthe and Loog: {runs} runs of {QUERIES} queries. {source}",
        runs=runs,
        pairs={setting: _count_table(outcomes, setting, pairs) for setting in SETTINGS},
        curves=[_panels(outcomes, partial(_draw_curves, own), "MSE less random's", less) for own in SETTINGS],
        decomposition=_panels(outcomes, _draw_decomposition, "contribution to the error", added),
        sets=[_description(outcome) for outcome in outcomes],
        files=FILES,
    )


def _draw_curves(setting: str, axes: Any, outcome: Outcome) -> None:
    """Draw a panel of Figures 1 and 4 for the realizable setting, and of Figure 3 for the agnostic one."""
    # As in the paper, the random learner's mean is subtracted, so each interval is the learner's own.
    sizes, baseline = np.arange(1, QUERIES + 1), outcome.errors_of(setting, "random").mean(axis=0)
    for learner, colour in zip(LEARNERS, (GREY, *COLOURS), strict=False):
        curve = mean_curve(outcome.errors_of(setting, learner) - baseline)
        dashes = "--" if learner == "mmd-customary" else "-"
        draw_curve(axes, sizes, curve, color=colour, linestyle=dashes, label=TITLES[learner])


def _draw_decomposition(axes: Any, outcome: Outcome) -> None:
    """Draw a panel of Figures 2 and 5. Negative contributions are stacked below zero."""
    axes.use_sticky_edges = False  # Else a stacked bar can touch the top.
    above, below = np.zeros((2, len(DECOMPOSED_AT)))
    means = outcome.runs["contributions"].mean(axis=0).T
    for group, heights, colour in zip(EIGENVALUE_GROUPS, means, _SHADES, strict=True):
        bottom = np.where(heights < 0, below, above)
        axes.bar(list(map(str, DECOMPOSED_AT)), heights, bottom=bottom, color=colour, label=f"EV {group}")
        above, below = above + heights.clip(min=0), below + heights.clip(max=0)
    axes.axhline(0, color=GREY, linewidth=1)


def _panels(outcomes: Sequence[Outcome], draw: Callable[..., None], measure: str, caption: str) -> Picture:
    """Return a figure in which draw(axes, outcome) fills a panel for each data set."""
    columns = min(len(outcomes), 3)
    rows = math.ceil(len(outcomes) / columns)
    figure, panels = new_figure(rows, columns, size=(max(3.5 * columns, 8), 2.4 * rows + 0.9))
    for axes in panels[len(outcomes) :]:
        axes.remove()
    for axes, outcome in zip(panels, outcomes, strict=False):
        axes.set_title(plain(outcome.data.name), fontsize=11)
        draw(axes, outcome)
    figure.supxlabel("queries", fontsize=10)
    figure.supylabel(measure, fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return picture(figure, caption)


def _description(outcome: Outcome) -> list[str]:
    (rows, columns), task = outcome.data.X.shape, outcome.task
    hyperparameters = [f"{task.bandwidth:.4g}", f"{math.log10(task.regularisation):.1f}"]
    origin = "search with 25 random labels" if outcome.was_searched else "the paper's Table 4"
    return [outcome.data.name, f"{rows:,}", str(columns), *hyperparameters, origin]
