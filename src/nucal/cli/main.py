"""The `nucal` command: its subcommands, and the one place where errors become messages and statuses.

Commands import the library inside their functions, so that `nucal --help` does not wait for NumPy.
"""

import atexit
import gc
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import nucal
from nucal.cli.commands import agreement, assess, estimate, predict, select
from nucal.cli.experiments import compare, demo, reproduce
from nucal.cli.label import label
from nucal.cli.terminal import print_lines, remarking, say
from nucal.messages import InputError, MissingExtraError, naming_flags
from nucal.progress import showing_progress

OUR_FAULT = 1
BAD_INPUT = 2
INTERRUPTED = 130
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGBREAK")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_COMMANDS = demo, label, select, predict, assess, estimate, agreement, compare, reproduce
_SETTINGS = {"help_option_names": ["-h", "--help"]}
_VERSION = typer.Option("--version", help="Print the version.")


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _one_labels_flag_each(args))

    def invoke(self, ctx: Any) -> Any:
        """Catch a command's errors before Typer can give them a meaning of its own."""
        try:
            with _ending_tidily(), showing_progress(), remarking():
                return super().invoke(ctx)
        except (typer.Exit, typer.TyperException):
            raise
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explained(error)
            say(message, style="red")
            raise typer.Exit(status) from error


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Let `kill` or a closed terminal unwind as Ctrl-C does, so that no temporary file stays."""
    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
                with suppress(ValueError):  # Only the main thread may handle signals.
                    former = signal.signal(number, lambda number, _: sys.exit(128 + number))
                    stack.callback(signal.signal, number, former or signal.SIG_DFL)
        yield


def _one_labels_flag_each(words: list[str]) -> list[str]:
    """Let --labels take several files at once, as round*.csv gives, if the pool has been named before."""
    if len(words) < 2 or _is_flag(words[1]):
        return words
    spread: list[str] = []
    for word in words:
        follows_one = spread[-2:-1] == ["--labels"] or "".join(spread[-1:]).startswith("--labels=")
        if follows_one and not _is_flag(word):
            spread.append("--labels")
        spread.append(word)
    return spread


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _explained(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. No file was left half written.", INTERRUPTED
    if isinstance(error, InputError | MissingExtraError):
        return f"Error: {error}", BAD_INPUT
    if isinstance(error, OSError) and error.filename:
        return f"Error: Cannot use {error.filename}: {error.strerror}. Check its name and rights.", BAD_INPUT
    if isinstance(error, MemoryError):
        return "Error: Out of memory. Use fewer rows or columns, or a machine with more memory.", OUR_FAULT
    trace = "".join(traceback.format_exception(error))
    return f"{trace}This is a fault in nucal, not in your input. Please report it.", OUR_FAULT


def _nucal(context: typer.Context, version: Annotated[bool, _VERSION] = False) -> None:
    """Choose which rows to label when labels are costly. Try: nucal demo"""
    if version:
        print_lines([f"nucal {nucal.__version__}\n"])
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help())
        raise typer.Exit(BAD_INPUT)


def built(words: Sequence[str] = ()) -> Any:
    """Return the group with just the command that `words` ask for, if any, as Typer is slow to build each."""
    app = typer.Typer(cls=_Commands, add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True, context_settings=_SETTINGS)(_nucal)
    for command in [each for each in _COMMANDS if each.__name__ in words[:1]] or _COMMANDS:
        app.command()(command)
    return typer.main.get_command(app)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if arguments is None:  # The process is ours, and nearly all that it imports stays to its end.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    command = built(sys.argv[1:] if arguments is None else arguments)
    try:
        with naming_flags():
            status = command.main(arguments, prog_name="nucal", standalone_mode=False)
    except typer.TyperException as error:
        path = context.command_path if (context := getattr(error, "ctx", None)) else "nucal"
        say(f"Error: {error.format_message()}", style="red")
        say(f"See {path} --help.")
        return BAD_INPUT
    return int(status or 0)
