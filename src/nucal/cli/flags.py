"""How a command declares its flags, and those that several commands share."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from typer import Argument, BadParameter, Option

Command = Callable[..., None]
Several = list[str]  # The kind of a flag that may be repeated.
REQUIRED = ...


def flag(usage: str, help: str, kind: Any = str, default: Any = None) -> Parameter:
    """Declare an option by its usage, such as "-o --output FILE". Its last name gives its keyword."""
    *names, metavar = usage.split()
    parser = partial(_number, kind) if kind in (int, float) else None
    return _parameter(names[-1], kind, Option(default, *names, metavar=metavar, help=help, parser=parser))


def switch(name: str, help: str) -> Parameter:
    """Declare an option that takes no value. A pair such as "--header/--no-header" is None unless given."""
    return _parameter(name.partition("/")[0], bool, Option(None if "/" in name else False, name, help=help))


def argument(name: str, metavar: str, help: str, default: Any = REQUIRED) -> Parameter:
    return _parameter(name, Path, Argument(default, metavar=metavar, help=help))


def takes(*parameters: Parameter) -> Callable[[Command], Command]:
    """Give a command these flags, which it gets as keywords. Typer reads them from its signature."""

    def declare(command: Any) -> Any:
        command.__signature__ = Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return declare


def _parameter(name: str, kind: Any, declared: Any) -> Parameter:
    keyword = name.lstrip("-").replace("-", "_")
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


def _number(kind: Callable[[str], float], text: str) -> float:
    """Typer's own message for a bad number does not say what was typed."""
    try:
        return kind(text)
    except ValueError:
        wanted, example = ("a whole number", "50") if kind is int else ("a number", "0.5 or 1e-3")
        raise BadParameter(f"{text!r} is not {wanted}. Write it as in {example}.") from None


_FORMATS = "CSV, TSV, xlsx, Parquet, JSON Lines, RIS, .smi, SDF, .npy, .npz, a folder of images"
_SOURCES = "A filled-in picks file, a Label Studio export, ids and labels, or a column of the pool."
_KERNELS = "gaussian, laplacian, linear, polynomial, cosine, tanimoto or precomputed."

POOL = argument("pool", "POOL", f"The rows: {_FORMATS}, or - for standard input.")
LABELS = flag("--labels FILE|COL", f"{_SOURCES} Repeatable.", Several)
TASK = flag("--task TASK", "classification or regression.")
SOLVER = flag("--solver NAME", "auto, exact or approximate.", str, "auto")
TARGET = flag("--target FILE", "Other rows that the picks should stand for, instead of the pool.", Path)
FIND = flag("--find CLASS", "Seek this class, or the highest or lowest measurements.")
DESCRIBE = flag("--describe WORDS", "For text: words that describe what --find seeks.")
ACCURACY = flag("--accuracy A", "The share of the final labels to guarantee, such as 0.95.", float)
SEED = flag("--seed N", "Drives every use of chance.", int, 0)
SCHEDULER = flag("--scheduler ADDRESS", "Run on this Dask scheduler.")
JOBS = flag("--jobs N", "Worker processes; -1 is one for each core.", int, -1)
FORCE = switch("--force", "Replace files that exist.")

PICKING = (
    flag("--candidates COL", "Pick only rows with yes, true or 1 in this column."),
    flag("--cost COL", "What each row costs to label. Not a feature."),
    flag("--group COL", "The groups that --per-group caps."),
    flag("--per-group N", "The most picks from any one group, over all rounds.", int),
    FIND,
    DESCRIBE,
    ACCURACY,
)
RUNNING = (
    flag("--kernel NAME", _KERNELS),
    flag("--bandwidth B", "Of the gaussian or laplacian kernel. Taken from the data if not given.", float),
    SCHEDULER,
    flag("--report FILE.html", "Also write a page that works offline.", Path),
    FORCE,
)
LABELLING = (
    TASK,
    flag("--properties A,B", "Each row has a label for each of these, perhaps with gaps.", Several),
    flag("--classes A,B|FILE", "The classes or tags, or a file of lines 'name: description'."),
    flag("--guess COL", "A model's guesses at the labels. Repeatable.", Several),
    flag("--confidence COL", "How sure each --guess is. Repeatable.", Several),
    switch("--tags", "A label is a set of tags, as in 'a; b'."),
    flag("--tag-separator MARK", "Another mark between tags, such as '#'."),
    flag("--who COL", "The column of a labels file that names each answer's labeller."),
    flag("--label-column COL", "The labels file's column to read. Several are a labeller's each.", Several),
    switch("--correct", "A later source of labels overrides an earlier one."),
    flag("--rename OLD=NEW", "Rename or merge classes. Repeatable.", Several),
    flag("--unlabelled VALUE", "This label means that there is none. Repeatable.", Several),
)
ENCODING = (
    flag("--id COL", "The column that names each row. Not a feature."),
    flag("--ignore COL", "Not a feature. Repeatable.", Several),
    flag("--text COL", "Treat as free text. Repeatable.", Several),
    flag("--categorical COL", "Treat as categories. Repeatable.", Several),
    flag("--numeric COL", "Treat as numbers. Repeatable.", Several),
    switch("--no-scale", "Do not standardise numbers."),
    flag("--embed MODEL", "A model for the text or the images: a Hugging Face name or a folder."),
    flag("--device NAME", "Where torch runs that model: cuda or mps."),
    flag("--smiles COL", "Treat as molecules."),
    flag("--image COL", "Treat as the paths of images."),
    switch("--skip-bad-rows", "Leave out molecules and images that cannot be read."),
)
READING = (
    flag("--separator CHAR", "Between cells: a character or tab."),
    flag("--decimal MARK", "The decimal mark: point or comma."),
    flag("--dates ORDER", "day-first or month-first."),
    flag("--encoding NAME", "Of a text file, such as cp1251."),
    switch("--header/--no-header", "Whether the first row names the columns."),
    flag("--skip-rows N", "Rows above the table.", int),
    flag("--sheet NAME", "The sheet of a workbook."),
    switch("--quotes/--no-quotes", "Whether quotes enclose cells, or are text."),
    switch("--transpose", "The samples are columns: turn the table round."),
)
