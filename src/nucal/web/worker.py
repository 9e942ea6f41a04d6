"""The thread that picks rows ahead and refits the model, so that the user need not wait for either."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_info

from nucal.campaign.guarantee import is_shown
from nucal.features.encoded import Encoded
from nucal.labels.labels import Asking, Labels
from nucal.messages import InputError, overheard
from nucal.resources import thread_limit
from nucal.web.form import as_text
from nucal.web.lineup import AHEAD
from nucal.web.session import Session

if TYPE_CHECKING:
    from nucal.prediction.fit import Fit

Hint = dict[str, Any]

FIRST_ROUND = 10
SMALLEST_ROUND = 5
LARGEST_ROUND = 100
_FEWEST_SPARE = 20
_PLANNED = 60  # The first few of many refined picks are better spread than a few picked alone.
_MARGIN = 1.2  # On the rows that the user will get through while a round is picked.
_AUDIT_ROUND = 20
_ROWS_PER_LINE = 10_000  # An audit keeps the whole pool's labels in the lines of its first round.
_HEAD_START_SECONDS = 1
_RETRY_SECONDS = 5
_RANKED = 10
_LEAST_SUSPICION = 0.1


@dataclass(frozen=True)
class Suggestions:
    labels: Labels = field(default_factory=Labels)  # That the models were fitted to.
    changes: int = -1  # That the store had seen by then.
    models: Mapping[str, "Fit"] = field(default_factory=dict)  # By property or tag, or under "".

    def hints(self, encoded: Encoded, rows: Sequence[int]) -> dict[int, Hint]:
        """Return a suggestion for each of `rows`, in the shape of the form."""
        if not (rows and self.models):
            return {}
        guesses = {name: _guesses(model, encoded, rows) for name, model in self.models.items()}
        each = ({name: own[place] for name, own in guesses.items()} for place in range(len(rows)))
        return dict(zip(rows, map(self._joined, each), strict=True))

    def doubts(self) -> dict[int, str]:
        """Return the suspects, worst first, each with what the model answers when not told its label."""
        doubts = []
        for name, model in self.models.items():
            left_out = dict(zip(model.rows.tolist(), model.left_out.tolist(), strict=True))
            for row, chance in zip(model.suspects.tolist(), model.suspicion.tolist(), strict=True):
                words = f"{left_out[row]:.4g}" if model.classes is None else as_text(left_out[row])
                if self.labels.has_tags:
                    words = name if left_out[row] else f"not {name}"
                doubts.append((chance, row, f"{name} {words}" if self.labels.properties else words))
        worst: dict[int, str] = {}
        for chance, row, words in sorted(doubts, reverse=True):
            if chance >= _LEAST_SUSPICION:
                worst.setdefault(row, words)
        return worst

    def without_doubts(self) -> str:
        """Say what it means if there are no suspects."""
        if not (scores := [model.leave_one_out for model in self.models.values() if model.leave_one_out]):
            return "There is no model yet to doubt any label."
        from nucal.prediction.learned import no_suspects

        return max(map(no_suspects, scores), key=len)  # The one with a caveat.

    def _joined(self, guesses: dict[str, Hint]) -> Hint:
        if not self.labels.has_tags:
            return {"properties": guesses} if self.labels.properties else guesses[""]
        chances = {tag: dict(guess["ranked"])[as_text(True)] for tag, guess in guesses.items()}
        return {"ranked": sorted(chances.items(), key=lambda pair: -pair[1])[:_RANKED]}


def _guesses(model: "Fit", encoded: Encoded, rows: Sequence[int]) -> list[Hint]:
    """Return for each row the likeliest classes with their chances, or a number with its deviation."""
    answers = model.predictor.at(encoded, np.asarray(rows, np.intp))
    if model.classes is None or answers.probabilities is None:
        pairs = zip(answers.values.tolist(), answers.spread.tolist(), strict=True)
        return [{"value": value, "std": std} for value, std in pairs]
    names = list(map(as_text, model.classes.tolist()))
    return [
        {"ranked": [(names[place], float(chances[place])) for place in np.argsort(-chances)[:_RANKED]]}
        for chances in answers.probabilities
    ]


def attempt(job: Callable[[], Any]) -> tuple[Any, str, list[str]]:
    """Return a job's result, or else what to tell the page of its failure, and its warnings."""
    with overheard() as heard:
        try:
            return job(), "", heard
        except InputError as error:
            return None, str(error), heard
        except Exception as error:
            if threading.main_thread().is_alive():  # Else the interpreter is being taken down around the job.
                traceback.print_exc()
            return None, f"This is a fault in nucal, which the terminal shows in full: {error!r}", heard


class Worker(threading.Thread):
    """Rounds are as short as the user's pace allows, since each learns from the labels before it."""

    def __init__(self, session: Session) -> None:
        super().__init__(daemon=True)
        self._session, self._store, self._picking = session, session.store, session.picking
        self.suggestions = Suggestions()
        self.hints: dict[int, Hint] = {}  # For the rows that are lined up.
        self.trouble = ""  # Why the last job failed.
        self.warnings: dict[str, list[str]] = {}  # From the last job of each kind.
        self.labels_needed: int | None = None  # In all, for the accuracy that is wanted.
        self.guaranteed_at = self._judged_at = -1  # The store's changes, when that was shown or last tested.
        # How long the last jobs of each kind took, or are guessed to.
        self._seconds = {job: deque([3.0], 2) for job in ["_pick", *["_fit"] * (self._picking.find is None)]}
        self._beats: deque[tuple[float, int]] = deque(maxlen=10)  # Times, with the answers until then.
        self._is_model_wanted = self._picking.find is None  # A search suggests nothing.
        self._is_stopped = False
        self._people = len(session.names) or 1

    @property
    def is_stale(self) -> bool:
        return self.suggestions.changes != self._store.changes

    def judge(self) -> None:
        """Judge the guarantee in the caller's thread, since this one may be busy with a round."""
        with self._store.lock:
            labels, changes, goal = self._store.labels, self._store.changes, self._picking.accuracy
        if goal and changes != self._judged_at:
            if is_shown(self._store.setup, labels, goal):
                with self._store.changing():
                    self.guaranteed_at = changes
            self._judged_at = changes

    def want_model(self) -> None:
        with self._store.lock:
            self._is_model_wanted = self._is_model_wanted or self.is_stale
            self._store.lock.notify_all()

    def bridge(self) -> None:
        """Line up quick picks in the caller's thread if the rows run out, as they do before a first round."""
        count, spare, session = FIRST_ROUND * self._people, _FEWEST_SPARE * self._people, self._session
        is_short = session.lineup.waiting < AHEAD and not session.lineup.is_last
        if is_short and (rows := self._picking.quick(session.campaign(), count + spare)):
            self._hand_over(rows, count)

    def stop(self) -> None:
        with self._store.changing():
            self._is_stopped = True

    def run(self) -> None:
        if self._session.lineup.waiting:  # Slow imports come first, and would hold up the page's files.
            time.sleep(_HEAD_START_SECONDS)
        # One core is left to the server and the browser.
        threads = max((library["num_threads"] - 1 for library in threadpool_info()), default=0) or 1
        while True:
            with self._store.lock:
                job = self._store.lock.wait_for(lambda: self._is_stopped or self.next_job())
            if not callable(job):
                return
            with thread_limit(threads):
                self.do(job)
            if self.trouble:
                time.sleep(_RETRY_SECONDS)

    def do(self, job: Callable[[], None]) -> None:
        start, name = time.monotonic(), job.__name__
        _, trouble, heard = attempt(job)
        if name in self._seconds:
            self._seconds[name].append(time.monotonic() - start)
        if (trouble, heard) != (self.trouble, self.warnings.get(name, [])):
            with self._store.changing():
                self.trouble, self.warnings[name] = trouble, heard

    def next_job(self) -> Callable[[], None] | None:
        session, store, lineup = self._session, self._store, self._session.lineup
        if not self._beats or self._beats[-1][1] != session.answered:
            self._beats.append((time.monotonic(), session.answered))
        is_fit_due = self.is_stale and self._is_model_wanted
        if is_fit_due and (lineup.spare or store.setup.encoded.can_start) and not self.suggestions.models:
            return self._fit  # The first suggestions matter more than the next round.
        if not lineup.is_last:
            if (self._picking.share or lineup.owed) and not lineup.holdout:
                return self._draw
            if lineup.waiting < AHEAD + self._lead():
                return self._pick
        return self._fit if is_fit_due else None

    def _lead(self) -> int:
        """Return how many rows the user may get through before another round can be ready."""
        (start, before), (end, after) = self._beats[0], self._beats[-1]
        pace = (after - before) / (end - start) if len(self._beats) > 3 and end > start else self._people
        seconds = sum(max(recent) for recent in self._seconds.values())
        return min(int(_MARGIN * pace * seconds) + 1, LARGEST_ROUND * self._people)

    def _draw(self) -> None:
        rows = self._picking.holdout(self._session.campaign(), self._session.lineup.owed)
        self._hand_over(rows, len(rows))

    def _pick(self) -> None:
        picking, store = self._picking, self._store
        wanted = max(self._lead(), 1 if picking.find else SMALLEST_ROUND)
        # The next round does not count spare rows, and so could take their groups over the cap.
        spare = 0 if picking.group else max(wanted, _FEWEST_SPARE, 0 if picking.find else _PLANNED - wanted)
        if picking.accuracy:
            wanted, spare = max(wanted, _AUDIT_ROUND, len(store.setup.table) // _ROWS_PER_LINE), 0
        rows = picking.picks(campaign := self._session.campaign(), wanted + spare)
        self.judge()
        if self.guaranteed_at == store.changes and any(asking.audit for asking in rows.values()):
            return  # It was shown meanwhile, and a new audit would give that up.
        self._hand_over(dict(list(rows.items())[: wanted + spare]), wanted)
        if picking.accuracy:  # The model is still fitted to these labels.
            found = campaign.assess(accuracy=picking.accuracy)
            with store.changing():
                self.labels_needed = found.labelled + found.more_checks

    def _fit(self) -> None:
        store, lineup = self._store, self._session.lineup
        with store.lock:
            suggestions = Suggestions(store.labels, store.changes)
        with suppress(InputError):  # Too few labels or classes so far.
            suggestions = replace(suggestions, models=store.setup.models(suggestions.labels))
        with store.lock:
            rows = [*lineup.askings, *lineup.spare]
        hints = suggestions.hints(store.setup.encoded, rows)
        with store.changing():
            self.suggestions, self.hints = suggestions, hints
            self._is_model_wanted = self._picking.find is None

    def _hand_over(self, rows: dict[int, Asking], wanted: int) -> None:
        """Fetch all that showing and saving these rows will need, and then line them up."""
        self._store.file.fetch(rows)
        self._session.cards.of(list(rows))
        hints = self.suggestions.hints(self._store.setup.encoded, list(rows))
        with self._store.changing():
            self.hints |= hints
            self._session.line_up(rows, wanted)
