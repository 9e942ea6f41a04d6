"""nucal demo, compare and reproduce, which try nucal on data whose labels are known."""

from pathlib import Path
from typing import Any

import nucal
from nucal.cli import flags
from nucal.cli.flags import REQUIRED, Several, argument, flag, switch, takes
from nucal.cli.job import Job, runs_job
from nucal.cli.terminal import print_lines, say
from nucal.messages import InputError, shell_word
from nucal.progress import track
from nucal.tables.writing import check_format, make_folder

BUDGET = 50
RANDOM_DRAWS = 10

_DEMO_FILES = "pool.csv", "picks.csv", "labels.csv", "predictions.csv", "answers.csv", "report.html"
_DEMO_FINDINGS = """
Accuracy on the other images, from {budget} labels:
  nucal's picks  {ours:.1%}
  random picks   {random}

In {folder}:
  pool.csv         the images' pixels, with no labels
  picks.csv        the rows to label
  labels.csv       the same, with nucal_label filled in from the data set
  predictions.csv  a digit and a confidence for every image
  answers.csv      the pool with every true digit
  report.html      a map of the pool and the picks: open it in a browser

Try next:
  cd {folder}
  nucal assess pool.csv --labels labels.csv
  nucal select pool.csv --labels labels.csv --budget 20 -o round2.csv
  nucal predict pool.csv --labels labels.csv --model svm -o svm.csv
  nucal compare answers.csv --label digit

Or label the digits yourself, as pictures in your browser:
  nucal label pool.csv -o mine.csv --classes 0,1,2,3,4,5,6,7,8,9
"""

_MOST_ROWS = 5000
_LABEL = "The column of labels. For an array: an array in its .npz, or a .npy file."
_STRATEGIES = "To compare with random picks. [default: auto,nuclear,kmeans]"

_PAGE = "report.html"


@takes(argument("folder", "[DIR]", "Where the files go.", Path("nucal-demo")), flags.SEED, flags.FORCE)
def demo(folder: Path, seed: int, force: bool) -> None:
    """Do the whole job on handwritten digits.

    They come with scikit-learn, so nothing is downloaded. The files stay, to try the other commands on.
    """
    import numpy as np
    from sklearn.datasets import load_digits

    from nucal.campaign.campaign import setup_of
    from nucal.labels.outputs import Outputs

    make_folder(folder)
    outputs = Outputs([folder / name for name in _DEMO_FILES], force=force)
    digits = load_digits()
    truth = digits.target
    pixels = dict(zip(digits.feature_names, digits.data.T.astype(int).tolist(), strict=True))
    outputs.table(folder / "pool.csv", pixels)
    outputs.table(folder / "answers.csv", {**pixels, "digit": truth.tolist()})
    say(f"Picking {BUDGET} of {len(truth):,} handwritten digits (E. Alpaydin and C. Kaynak, UCI) to label.")
    campaign = nucal.Campaign(folder / "pool.csv", task="classification", seed=seed)
    selection = campaign.select(BUDGET)
    campaign.export(selection, folder / "picks.csv", force=force)
    campaign.tell(selection.indices, truth[selection.indices])
    campaign.save(folder / "labels.csv", force=force)
    prediction = campaign.predict()
    campaign.export(prediction, folder / "predictions.csv", force=force)
    campaign.report(selection, folder / "report.html", force=force)

    def accuracy(found: Any) -> float:
        """Return the share of right answers among the rows whose labels the model has not seen."""
        return float(np.delete(found.predictions == truth, found.rows).mean())

    rng, encoded = np.random.default_rng(seed), setup_of(campaign).encoded
    draws = [rng.choice(len(truth), BUDGET, replace=False) for _ in range(RANDOM_DRAWS)]
    scores = [
        accuracy(nucal.predict(encoded, rows, truth[rows], task="classification", seed=seed))
        for rows in track(draws, "Trying random picks")
    ]
    random = f"{np.mean(scores):.1%}  (mean of {len(scores)}, from {min(scores):.1%} to {max(scores):.1%})"
    ours, where = accuracy(prediction), shell_word(str(folder))
    print_lines([_DEMO_FINDINGS.format(budget=BUDGET, ours=ours, random=random, folder=where)])


@runs_job(
    argument("data", "DATA", "Labelled rows, in any format that select reads."),
    flag("--label COL", _LABEL, str, REQUIRED),
    flag("--strategy --strategies NAME,...", _STRATEGIES, Several),
    flag("--budget --budgets N,...", "Numbers of labels. [default: 10,20,50,100,200]", Several),
    flag("--repeats N", "Random splits into a pool and a test set.", int, 10),
    flag("--model NAME,...", "ridge (the default), auto, svm, linear or forest.", Several),
    flag("--rounds N", "To spend a budget in. [default: 5 if labels are used, else 1]", int),
    flag("--max-pool N", f"The most rows in a pool. [default: {_MOST_ROWS}]", int),
    flag("--max-test N", f"The most rows in a test set. [default: {_MOST_ROWS}]", int),
    flags.FIND,
    flags.DESCRIBE,
    flag("-o --output FILE", "Also write every test error.", Path),
    flag("--cache DIR", "Keep finished runs here, and resume from them.", Path),
    flags.JOBS,
)
def compare(job: Job, data: Path, label: str, jobs: int, **given: Any) -> None:
    """See which strategy saves the most labels, on labelled data.

    Example: nucal compare data.csv --label class --report compare.html
    """
    from nucal.pools import connected
    from nucal.tables.formats.arrays import label_array

    job.checked([job.output], data, label)
    check_format(job.output)
    options: dict[str, Any] = {} if given["find"] else {"max_pool": _MOST_ROWS, "max_test": _MOST_ROWS}
    options |= {name: _items(value) for name, value in given.items() if value is not None}
    with connected(job.given["scheduler"], with_joblib=True):
        table = job.read(data)
        campaign = nucal.Campaign(table, [table.find(label)] if table.columns else [], **job.keywords)
        if not table.columns:  # An array has no column of labels, so they come from beside it.
            campaign.tell(range(len(table)), label_array(data, label))
        result = campaign.compare(n_jobs=jobs, **options)
    print_lines([f"{result}\n"])
    count = len(campaign.labels.known)
    if isinstance(result, nucal.Comparison) and result.pool_size + result.test_size < count:
        say(f"Each split uses only some of the {count:,} rows; --max-pool and --max-test allow more.")
    job.write(campaign, result)


def _items(value: Any) -> Any:
    """Let a flag that can be repeated hold a list with commas too. The library checks each item."""
    if not isinstance(value, list):
        return value
    items = map(str.strip, ",".join(value).split(","))
    return [int(item) if item.isdecimal() else item for item in items]


@takes(
    flag("--data DIR", "CSV files of numbers, each with two classes in a column 'label'.", Path),
    switch("--openml", "Download the paper's twelve sets from OpenML."),
    flag("--only NAME", "Run just this data set. Repeatable.", Several),
    flag("--runs N", "Random splits of each set.", int, 100),
    switch("--search", "Search for the hyperparameters even of sets that the paper lists."),
    flag("-o --output DIR", "The folder for the results.", Path, Path("reproduction")),
    flags.SEED,
    flags.JOBS,
    flags.SCHEDULER,
    flags.FORCE,
)
def reproduce(output: Path, jobs: int, scheduler: str | None, force: bool, **options: Any) -> None:
    """Run the experiment of the Nuclear Discrepancy paper.

    With neither --data nor --openml, nothing is downloaded and two generated sets are used.
    If it is interrupted, the same command carries on where it stopped.
    """
    from nucal.experiments import reproduction
    from nucal.pools import connected
    from nucal.tables.writing import check_outputs, write_atomically, write_table

    if output.is_dir():
        check_outputs([output / name for name in (_PAGE, *reproduction.FILES)], force=force)
    sets, source = _data_sets(options.pop("data"), options.pop("openml"), options.pop("only") or [])
    say(source)
    with connected(scheduler, with_joblib=True):
        outcomes = reproduction.reproduce(sets, n_jobs=jobs, cache=output / "runs", **options)

    page = reproduction.reproduce_page(outcomes, source)
    for name, columns in reproduction.raw_tables(outcomes).items():
        write_table(output / name, columns, force=force)
    write_atomically(output / _PAGE, page, force=force)
    print_lines([reproduction.summary(outcomes) + "\n"])
    say(f"The figures are in {output / _PAGE}, with the raw results beside it.")


def _data_sets(folder: Path | None, openml: bool, only: list[str]) -> tuple[list[Any], str]:
    """Return the data sets, and a sentence on where they come from."""
    from nucal.experiments.reproduction import from_folder, from_openml, generated

    if folder and openml:
        raise InputError("--data and --openml both say where the data come from. Give only one of them.")
    if folder:
        return from_folder(folder, only), f"The data come from the folder {folder.resolve().name}."
    if openml:
        return from_openml(only), "The data come from OpenML, and differ a little from the paper's."
    return generated(only), (
        "Nothing was downloaded: twonorm and ringnorm are generated from Breiman's definitions. "
        "For all twelve sets of the paper, use --data or --openml."
    )
