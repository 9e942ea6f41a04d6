"""The panels of the progress view, which are worked out behind the requests, and the downloads."""

import math
import tempfile
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from nucal.campaign.campaign import Campaign, campaign_of, setup_of
from nucal.kernels.binding import bind
from nucal.labels.labels import Labels
from nucal.labels.record import Record
from nucal.labels.slips import doubtful_classes
from nucal.messages import InputError, overheard
from nucal.validation import check_name
from nucal.web.form import as_text
from nucal.web.session import Session
from nucal.web.worker import Worker, attempt

if TYPE_CHECKING:
    from nucal.estimate.result import Estimate
    from nucal.prediction.fit import Fit

Panel = dict[str, Any]
Key = tuple[str, str, str]  # A panel's name, its property or tag, and the column that it is split by.

FEWEST_LABELS = 5
_QUICK = ("counts", "search")  # These fit no model, and so need not wait for a core.
_PANELS = (*_QUICK, "accuracy", "agreement", "score", "curve", "map", "estimate")
_PATIENCE_SECONDS = 0.1
_BINS = 15
_BEST_ROWS = 10
_MOST_DISPUTES = 100
_MOST_ESTIMATES = 300
_MOST_MARKED = 2000


class Progress:
    """It works on the labels as they were when it began, and so holds no lock that labelling needs."""

    def __init__(self, session: Session, worker: Worker) -> None:
        self._session, self._store, self._worker = session, session.store, worker
        # By panel, the store's changes that it was made at, and its result or its error.
        self._made: dict[Key, tuple[int, Panel | None, str | None]] = defaultdict(lambda: (-1, None, None))
        self._lanes: dict[str, threading.Thread] = {}  # One for each quick panel, and one for all the rest.
        self._predicted: dict[tuple[int, str], tuple[Campaign, Any]] = {}
        self._downloading = threading.Lock()

    def panels(self, names: list[str], of: str, by: str, since: int | None) -> dict[str, Panel]:
        """Return each panel's last result, and begin to renew the oldest. `by` is the estimate's column.

        A team's labels never stand still, so a result from change `since` on will do, unless it says stop.
        """
        keys = [(check_name("panel", name, _PANELS), of, by * (name == "estimate")) for name in names]
        for key in sorted(keys, key=lambda key: self._made[key][0]):
            lane = key[0] if key[0] in _QUICK else ""
            with self._store.lock:
                is_busy = lane in self._lanes and self._lanes[lane].is_alive()
                if is_busy or self._last(key, since)["isFresh"]:
                    continue
                self._lanes[lane] = threading.Thread(target=self._make, args=key, daemon=True)
                self._lanes[lane].start()
            self._lanes[lane].join(_PATIENCE_SECONDS if lane else 0)
        return {key[0]: self._last(key, since) for key in keys}

    def download(self, name: str, model: str) -> bytes:
        """Both files come from one model, which learns from the holdout too unless it is slow to tune."""
        check_name("download", name, ("predictions.csv", "model.nucal"))
        with self._downloading, overheard(), tempfile.TemporaryDirectory() as folder:
            with self._store.lock:
                key, campaign = (self._store.changes, model), self._store.campaign()
            if key not in self._predicted:
                found = campaign.predict(model=model or None, use_holdout=None if model else True)
                self._predicted = {key: (campaign, found)}
            (campaign, prediction), path = self._predicted[key], Path(folder, name)
            prediction.save(path) if name == "model.nucal" else campaign.export(prediction, path)
            return path.read_bytes()

    def _last(self, key: Key, since: int | None) -> Panel:
        changes, result, error = self._made[key]
        says_stop = bool(result and result.get("canStop"))  # Which any change may have made false.
        is_fresh = changes >= (self._store.changes if since is None or says_stop else since)
        return {"result": None if says_stop and not is_fresh else result, "error": error, "isFresh": is_fresh}

    def _make(self, name: str, of: str, by: str) -> None:
        session, store = self._session, self._store
        with store.lock:
            campaign = session.campaign() if session.picking.accuracy else store.campaign()
            changes, fitted = store.changes, self._worker.suggestions
        model = fitted.models.get(of) if fitted.changes == changes else None
        found, error, heard = attempt(getattr(Figures(session, campaign, of, by, model), name))
        if found:
            found["caveats"] = list(dict.fromkeys([*found.get("caveats", ()), *heard]))
        self._made[name, of, by] = changes, found, error or None


@dataclass(frozen=True)
class Figures:
    """The panels for one state of the labels."""

    session: Session
    whole: Campaign
    of: str  # The property or tag.
    by: str  # The column that the estimate is split by.
    fitted: "Fit | None"  # The model of the suggestions, if it has learnt just these labels.

    def counts(self) -> Panel:
        """Count the labels by class or tag, or in bins."""
        labels = self.whole.labels.by_column().get(self.of, self.whole.labels)
        values = [labels.values[row] for row in labels.asked if row in labels.values]
        is_measured = labels.task == "regression"
        each = (tag for tags in values for tag in sorted(tags)) if labels.has_tags else map(as_text, values)
        counts = _binned(values) if is_measured and values else Counter(each).items()
        bars = [{"name": name, "count": count} for name, count in counts]
        return {"bars": bars, "isMeasured": is_measured, "remarks": doubtful_classes(labels)}

    def search(self) -> Panel:
        if (find := self.session.picking.find) is None:
            raise InputError("This page was started without --find.")
        found = self.whole.assess(find=find)
        panel = {"canStop": bool(found.can_stop), "found": found.found, "curve": found.curve.tolist()}
        if found.found is not None or not len(found.rows):
            return panel | {"sentences": found.summary()}
        values = self.whole.labels.by_column()[self.of].values  # Their best replace the first sentence.
        best = sorted(values, key=values.__getitem__, reverse=find == "highest")[:_BEST_ROWS]
        return panel | {"sentences": found.summary()[1:], "best": self.session.shown(best)}

    def accuracy(self) -> Panel:
        found = self.whole.assess(accuracy=self.session.picking.accuracy or 1)
        return {"canStop": found.can_stop, "sentences": [*found.summary(), found.methods]}

    def agreement(self) -> Panel:
        if not self.whole.labels.is_shared:
            raise InputError("This needs the answers of two labellers.")
        found = self._campaign().agreement()
        worst = self.session.shown(found.disputed[:_MOST_DISPUTES].tolist())
        return {"sentences": found.summary()[: -1 if worst else None], "disputed": worst}

    def score(self) -> Panel:
        """The curve scores, on the same holdout, the models that the first labels would have given."""
        from nucal.prediction.learned import guess_lines, score_lines

        setup = setup_of(self.whole)
        labels, model, curve = setup.scored(self._labels()), self._model(), []
        trained = [row for row in labels.asked if row in labels.values and not labels.asked[row].is_holdout]
        for count in (len(trained) // part for part in (8, 4, 2) if model.holdout):
            with suppress(InputError), overheard():  # Too few labels or classes then.
                curve.append((count, setup.models(labels.without(trained[count:]))[""].holdout))
        # The holdout's score is drawn large, so the model's own estimate takes the place of its sentence.
        sentences = score_lines(model)
        sentences[: bool(model.holdout)] = score_lines(replace(model, holdout=None))[: bool(model.holdout)]
        curve.append((len(trained), model.holdout))
        return {
            "curve": [asdict(score) | {"labels": count} for count, score in curve if score],
            "sentences": sentences,
            "skipped": len(self.session.store.passed_over.intersection(labels.holdout.tolist())),
            "caveats": guess_lines(model),
        }

    def curve(self) -> Panel:
        if (curve := self._campaign().assess().learning_curve) is None or not curve.is_telling:
            raise InputError("This needs more labels, and several for most classes.")
        return asdict(curve) | {"counts": curve.counts.tolist(), "scores": curve.scores.tolist()}

    def map(self) -> Panel:
        from nucal.report.pool import flatten

        setup, labels = setup_of(self.whole), self._labels(fewest=0)
        encoded, marked = setup.encoded, labels.known[:: len(labels.known) // _MOST_MARKED + 1]
        flat = flatten(bind(encoded.kernel, encoded.pool), marked, setup.seed, encoded.is_text)
        guesses = [None] * len(flat.rows)
        with suppress(InputError):  # Too few labels or classes so far.
            found = (model := self._model()).predictor.at(encoded, flat.rows).values
            guesses = (found if model.classes is None else model.classes[found]).tolist()
        values = map(labels.values.get, flat.rows.tolist(), guesses)
        return self.counts() | {
            "points": np.round(flat.points / (np.abs(flat.points).max(axis=0) + 1e-300), 4).tolist(),
            "rows": flat.rows.tolist(),
            "isLabelled": np.isin(flat.rows, labels.known).tolist(),
            "values": [None if value is None else self._name(value) for value in values],
            "caption": flat.caption,
        }

    def estimate(self) -> Panel:
        whole = cast("Estimate", self._campaign().estimate(by=self.by or None))
        if self.session.picking.find is not None and whole.interval is None:
            raise InputError("The rows that a search picks are unlike the rest. Label random ones first.")
        is_measured, rows, table = whole.task == "regression", [], whole.columns()
        for place, value in enumerate(table["mean" if is_measured else "share"]):
            names = [str(table["group"][place]) or "blank"] if self.by else []
            names += [] if is_measured else [self._name(table["class"][place])]
            ends = np.array([table["low"][place], table["high"][place]], float)
            interval = ends.tolist() if np.isfinite(ends).all() else None
            rows.append({"name": " · ".join(names), "value": value, "interval": interval})
        remarks = (line for line in whole.summary() if not (line.startswith(" ") or line.endswith(":")))
        return {
            "rows": rows[:_MOST_ESTIMATES],
            "more": len(rows[_MOST_ESTIMATES:]),
            "isMeasured": is_measured,
            "total": whole.total if is_measured else None,
            "holdout": whole.holdout,
            "isExact": whole.labelled == whole.rows,
            "caveats": [line.replace(" (--holdout N)", "") for line in remarks],
        }

    def _labels(self, fewest: int = FEWEST_LABELS) -> Labels:
        if (labels := self.whole.labels.split().get(self.of)) is None or len(labels.values) < fewest:
            raise InputError(f"This needs at least {FEWEST_LABELS} labels.")
        return labels

    def _model(self) -> "Fit":
        return self.fitted or setup_of(self.whole).models(self._labels(fewest=0))[""]

    def _campaign(self) -> Campaign:
        """Return a campaign with single labels."""
        setup, labels = setup_of(self.whole), self._labels()
        setup = setup.with_priors(setup.encoded.about(labels.tag).priors)
        return campaign_of(setup, Record(labels=labels, task=labels.task))

    def _name(self, value: Any) -> str:
        return as_text(value) if not self.whole.labels.has_tags else self.of if value else f"not {self.of}"


def _binned(values: list[float]) -> list[tuple[str, int]]:
    """Count in bins whose edges are round numbers."""
    rough = (max(values) - min(values) or abs(values[0]) or 1) / _BINS
    step = next(s for factor in (1, 2, 5, 10) if (s := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    sizes = Counter(math.floor(round(value / step, 9)) for value in values)
    bins = range(min(sizes), max(sizes) + 1)
    return [(f"{n * step:.10g} to {(n + 1) * step:.10g}", sizes[n]) for n in bins]
