"""Repeated trials: their splits, and running them in parallel, resumable from a folder of finished ones."""

import hashlib
import io
import os
import pickle
import site
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from nucal.arrays import Array, Indices
from nucal.messages import InputError, listing
from nucal.progress import track
from nucal.resources import check_jobs
from nucal.tables.writing import make_folder, write_atomically

TEST_SHARE = 0.35
_PACKAGE = Path(__file__).parents[1]
# Bookkeeping that cannot be pickled, or that Python adds to a class or module while it is in use.
_INCIDENTAL = {
    *("__annotations__", "__builtins__", "__dataclass_fields__", "__dataclass_params__", "__dict__"),
    *("__doc__", "__loader__", "__slotnames__", "__spec__", "__warningregistry__", "__weakref__"),
    "_abc_impl",
}
_WRAPPERS = staticmethod, classmethod, property, cached_property, type(cache(len))

Work = Callable[[Any], Array]


def split_rows(count: int, test_rows: int, seed: int, repeat: int) -> tuple[Indices, Indices]:
    """Return the pool's rows and the test rows, each in random order."""
    order = np.random.default_rng([seed, repeat]).permutation(count)
    return order[test_rows:], order[:test_rows]


def run_all(
    works: Mapping[str, Work], cases: Iterable[Any], count: int, title: str, n_jobs: Any, cache: Any = None
) -> dict[str, Array]:
    """Return each work's results on `count` cases, stacked. Cases are drawn only as workers fall free.

    In the folder `cache`, a result is stored under a digest of all that it depends on.
    """
    parallel = Parallel(check_jobs(n_jobs), return_as="generator_unordered", batch_size=1)
    keys = {} if cache is None else _keys(works, cache)

    def calls() -> Iterator[Any]:
        for number, case in enumerate(cases):
            data = digest(case) if keys else None
            for name, work in works.items():
                path = Path(cache, f"{digest(data, keys[name])}.npy") if data and name in keys else None
                if path and (stored := _load(path)) is not None:
                    yield delayed(tuple)([(name, number), None, stored])
                else:
                    yield delayed(_on_one_thread)(work, case, (name, number), path)

    results = {}
    with closing(parallel(calls())) as finished:
        for place, path, result in track(finished, title, count * len(works)):
            if path:  # Stored from here, since a cluster's workers may not see this folder.
                buffer = io.BytesIO()
                np.save(buffer, result, allow_pickle=False)
                write_atomically(path, buffer.getvalue(), force=True)
            results[place] = result
    return {name: np.stack([results[name, number] for number in range(count)]) for name in works}


def _keys(works: Mapping[str, Work], cache: Any) -> dict[str, str]:
    if not isinstance(cache, str | os.PathLike):
        raise InputError(f"`cache` is {cache!r}. Give the path of a folder, or None.")
    make_folder(Path(cache))
    keys = {name: key for name, work in works.items() if (key := digest(work))}
    if unknown := [name for name in works if name not in keys]:
        warnings.warn(
            f"The runs of {listing(unknown)} are not cached: the strategy or a model refers to something "
            "that cannot be pickled, so a change to it would go unnoticed.",
            stacklevel=4,
        )
    return keys


def _on_one_thread(work: Work, case: Any, place: Any, path: Path | None) -> tuple[Any, Path | None, Array]:
    with threadpool_limits(1):  # Rounding depends on the thread count, and results must not.
        return place, path, work(case)


def _load(path: Path) -> Array | None:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (OSError, ValueError, EOFError):
        return None  # Missing or damaged: either way it is run again.


def digest(*things: Any) -> str | None:
    """Return a hash of data, settings and code, or None if something among them cannot be looked into."""
    buffer = io.BytesIO()
    try:
        _Describer(buffer).dump((_code_version(), things))
    except Exception:  # Pickling runs the objects' own code, which may raise anything.
        return None
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:40]


class _Describer(pickle.Pickler):
    """Describes users' code by its contents and the values that it refers to, where pickle gives a name.

    The output is only ever hashed, never loaded.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # No memo, so that equal values read the same whether or not they are one object.
        self.seen: dict[int, tuple[int, Any]] = {}

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            return str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).digest()
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
        if isinstance(thing, _WRAPPERS):
            return type(thing), [getattr(thing, key, None) for key in ("__wrapped__", "fget", "fset", "func")]
        if not isinstance(thing, FunctionType | type | ModuleType):
            return None
        if name := _installed_name(thing):
            return name
        if id(thing) in self.seen:
            return "again", self.seen[id(thing)][0]
        self.seen[id(thing)] = len(self.seen), thing
        return _contents(thing)


def _contents(thing: FunctionType | type | ModuleType) -> tuple[Any, ...]:
    members = {name: value for name, value in vars(thing).items() if name not in _INCIDENTAL}
    if not isinstance(thing, FunctionType):
        return thing.__name__, getattr(thing, "__bases__", ()), members
    used = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
    enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
    return thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used, members


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))
    return [*code.co_names, *inner]


def _installed_name(thing: FunctionType | type | ModuleType) -> str | None:
    """Return the name and version of something that a library defines once and for all."""
    home, name = getattr(thing, "__module__", thing.__name__), getattr(thing, "__qualname__", "")
    module = sys.modules.get(home)
    if module is None or home == "__main__" or "<" in name:
        return None
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if not (_is_library(place) if place else module.__spec__):
        return None
    if isinstance(thing, FunctionType) and not _is_library(thing.__code__.co_filename) and thing.__closure__:
        return None  # A user's wrapper that took a library function's name.
    package = sys.modules.get(home.partition(".")[0])
    return f"{home}:{name} {vars(package or module).get('__version__', '')}"


@cache
def _is_library(file: str) -> bool:
    homes = [str(_PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(file).is_relative_to(home) for home in homes)


@cache
def _code_version() -> str:
    sources = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py")))))
    return " ".join([sources.hexdigest(), *map(metadata.version, ("numpy", "scipy", "scikit-learn"))])
