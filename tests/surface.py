"""Lists what programs may rely on, one fact a line. Run it to print the present lines."""

import dataclasses
import inspect

import numpy as np
from sklearn.datasets import load_digits

import nucal
from nucal.cli.main import built

NAMED_STRATEGIES = ("nuclear", "discrepancy", "mmd", "variance", "coverage", "random", "kmeans", "kcenter")


def arguments(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if not parameter.name.startswith("_") and parameter.name != "self":
            where = f" at {place}" if parameter.kind < parameter.VAR_POSITIONAL else ""
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"{name}({parameter.name}{where}{default})"


def members(name, kind):
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{f.name}" for f in dataclasses.fields(kind) if not f.name.startswith("_"))
    ours = {key for base in kind.__mro__ if base.__module__.startswith("nucal") for key in vars(base)}
    for key in sorted(ours):
        if not key.startswith(("_", "set_")) or key in (
            "__call__",
            "__float__",
            "__array__",
            "__len__",
            "__iter__",
        ):
            yield f"{name}.{key}"
            if inspect.isfunction(member := getattr(kind, key)):
                yield from arguments(f"{name}.{key}", member)


def is_made_by_users(thing):
    if not inspect.isclass(thing) or issubclass(thing, Exception):
        return False
    is_callable = any("__call__" in vars(base) for base in thing.__mro__)
    is_plugged_in = hasattr(thing, "get_params") or hasattr(thing, "get_n_splits")
    return is_callable or is_plugged_in or not dataclasses.is_dataclass(thing)


def nested_results():
    """The classes of results that are reached only through other results' fields."""
    X, y = load_digits(return_X_y=True)
    found = nucal.assess(X[:60], range(20), labels=y[:20] % 2)
    score = nucal.predict(X[:60], range(20), y[:20] % 2, model="ridge").leave_one_out
    parts = {"region": found.regions[0], "gain": found.gains[0], "trend": found.trend, "curve": found.curve}
    return parts | {"score": score, "column": nucal.Encoder().fit([{"a": 1}, {"a": 2}]).columns_[0]}


def python_lines():
    for package in (nucal, nucal.adaptive, nucal.integrations, nucal.kernels, nucal.theory):
        for key in package.__all__:
            name, thing = f"{package.__name__}.{key}", getattr(package, key)
            yield name
            if inspect.isclass(thing):
                yield from members(name, thing)
            if inspect.isfunction(thing) or is_made_by_users(thing):
                yield from arguments(name, thing)
    for name, result in nested_results().items():
        yield from members(f"<{name}>", type(result))


def command_lines():
    root = built()
    for name, command in {"": root, **root.commands}.items():
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"nucal {name} {flag}"
                if parameter.multiple:
                    yield f"nucal {name} {flag} is repeatable"
                if not parameter.required:
                    yield f"nucal {name} {flag} is optional"


def pick_lines():
    X = load_digits().data[:300] + np.random.default_rng(0).uniform(0, 0.1, (300, 64))
    for strategy in NAMED_STRATEGIES:
        for solver in ("exact", "approximate"):
            picks = nucal.select(X, 8, strategy=strategy, solver=solver, labelled=[3, 4], exclude=[5], seed=1)
            yield f"{strategy}, {solver}, picks {picks.indices.tolist()}"


def lines():
    return list(dict.fromkeys([*python_lines(), *command_lines(), *pick_lines()]))


if __name__ == "__main__":
    print(*lines(), sep="\n")
