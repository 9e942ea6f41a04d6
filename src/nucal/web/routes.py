"""What the page can ask and change, and what each person is told in reply."""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from starlette.responses import Response

from nucal.labels.labels import Labels
from nucal.messages import InputError
from nucal.web.cards import read_query
from nucal.web.form import answer_of, as_text, in_words, names_of
from nucal.web.links import Links
from nucal.web.progress import Progress
from nucal.web.session import Session, Tab, TeamSession
from nucal.web.worker import Worker

Reply = dict[str, Any]

# Any other route is for the owner alone.
FOR_LABELLERS = ("state", "picture", "read", "labels", "answer", "undo", "redo", "ask-skipped")
_SMALL, _LARGE = 320, 1600  # Pixels a side, for a photo in a list and alone.
_PAGE_ROWS = 40
_WAIT = "No rows can be shown until the owner has dealt with what their own page says."


@dataclass(frozen=True)
class Call:
    """One request. Indexing gives a field as text, which is empty if the field is missing."""

    tab: Tab
    given: Mapping[str, Any]

    def __getitem__(self, name: str) -> str:
        return str(self.given.get(name, ""))

    def whole(self, name: str) -> int:
        text = self[name]
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise InputError(f"The request's {name} is {text[:40]!r}, and no whole number. Reload the page.")
        return int(text)


class Routes:
    def __init__(self, session: Session, links: Links) -> None:
        self.session, self.store, self.links = session, session.store, links
        self.worker = Worker(session)
        self._start = secrets.token_hex(6)  # By which an old tab knows that the server was started again.
        progress = Progress(session, self.worker)
        self.questions: dict[str, Callable[[Call], Any]] = {
            "state": self._news,
            "picture": self._picture,
            "read": lambda call: {"number": self.store.form.number(call["text"])},
            "labels": self._review,
            "pool": lambda call: self._page(call, session.cards.search(call["query"])),
            "download": lambda call: Response(progress.download(call["name"], call["model"])),
            "progress": lambda call: progress.panels(
                call["parts"].split(), call["of"], call["by"], call.whole("since") if call["since"] else None
            ),
        }
        self.changes: dict[str, Callable[[Call], int | None]] = {
            "answer": self._answer,
            "undo": lambda call: session.retrace(call.tab, "undo"),
            "redo": lambda call: session.retrace(call.tab, "redo"),
            "rename": lambda call: session.rename(call.tab, call["old"], call["new"]),
            "switch": lambda call: session.switch(call.tab, call["task"], call["of"]),
            "ask-random": lambda call: session.ask_random(call.tab),
            "ask-skipped": lambda call: session.ask_skipped(call.tab.who),
            "withdraw": lambda call: links.withdraw(call["name"]),
        }

    def reply(self, route: str, who: str, given: Mapping[str, Any]) -> Any:
        """Answer a question; or make a change, and return the new state with the card of any changed row."""
        call = Call(self.session.tabs.setdefault((who, str(given.get("tab", ""))), Tab(who)), given)
        if route in self.questions:
            return self.questions[route](call)
        if call["start"] not in ("", self._start):  # The pool may have changed, and so the rows' numbers.
            raise InputError("The server was started again meanwhile, so that was not saved.")
        self.store.take_in_edits()
        with self.store.changing():
            row = self.changes[route](call)
            changed = None if row is None else self.session.shown([row], who)[0]
            return self._state(call.tab) | {"changed": changed}

    @property
    def _version(self) -> str:
        return f"{self._start}-{self.store.version}"

    def _row(self, call: Call) -> int:
        if (row := call.whole("row")) >= len(self.store.setup.table):
            raise InputError(f"The pool has no row {row}.")
        return row

    def _answer(self, call: Call) -> None:
        answer, was, in_turn = map(call.given.get, ("answer", "was", "inTurn"))
        self.session.answer(call.tab, self._row(call), answer, was, bool(in_turn))

    def _picture(self, call: Call) -> Response:
        size = _SMALL if "small" in call.given else _LARGE
        content, kind = self.session.cards.picture(self._row(call), size)
        seconds = 3600 * (call["start"] == self._start)  # After a restart the row may be another.
        return Response(content, media_type=kind, headers={"Cache-Control": f"private, max-age={seconds}"})

    def _news(self, call: Call) -> Reply | None:
        """Return the state, unless the tab has it already."""
        self.store.take_in_edits()
        self.worker.judge()  # Both only here, so that no answer waits for them.
        self.worker.bridge()
        with self.store.lock:
            if isinstance(self.session, TeamSession):
                self.session.relieve(call.tab.who)
            return None if call["known"] == self._version else self._state(call.tab)

    def _state(self, tab: Tab) -> Reply:
        """Return all that the labelling view shows."""
        session, store, worker = self.session, self.store, self.worker
        labels, table, find = session.labels_of(tab.who), store.setup.table, session.picking.find
        suggests = bool(worker.suggestions.models) and find is None
        upcoming = session.shown(session.upcoming(tab.who), tab.who)
        for card in upcoming:
            card["isBlind"] = suggests and session.lineup.is_blind(card["row"])
            card["hint"] = worker.hints.get(card["row"]) if suggests and not card["isBlind"] else None
        state = {
            "start": self._start,
            "version": self._version,
            "who": tab.who,
            "changes": store.changes,
            "pool": table.path.name if table.path else "",
            "file": store.file.path.name,
            "rows": len(table),
            "labelled": len(labels.values),
            "skipped": len(session.skipped_by(tab.who)),
            "form": store.form.view(labels),
            "accuracy": session.picking.accuracy,
            "isGuaranteed": worker.guaranteed_at == store.changes,
            "labelsNeeded": worker.labels_needed,
            "canTune": session.cards.has_text_model and "regression" not in store.form.tasks.values(),
            "upcoming": upcoming,
            "isLast": session.lineup.is_last,
            "trail": session.trail(tab),
            "canUndo": bool(tab.done),
            "canRedo": bool(tab.undone),
            "isWritten": store.is_written,
        }
        if tab.who:
            return state | self._for_labeller(state, tab, labels)
        if isinstance(session, TeamSession):
            state["team"] = [one | {"link": self.links.of(one["name"])} for one in session.tally()]
        return state | {
            "groupings": session.cards.groupings,
            "spent": None if session.costs is None else float(np.nansum(session.costs[labels.known])),
            "find": find and {"name": find, "found": store.form.count_of(find)},
            "notice": max(store.notice, tab.notice),
            "trouble": store.unread or store.unwritten or worker.trouble,
            "warnings": list(dict.fromkeys(chain(store.clashes, *worker.warnings.values()))),
        }

    def _for_labeller(self, state: Reply, tab: Tab, own: Labels) -> Reply:
        """Counts, warnings and errors could all tell what others have answered."""
        form, labels = state["form"], () if own.properties else own.values.values()
        used = Counter(chain(*labels) if own.has_tags else labels if form["classes"] else ())
        counts = {as_text(label): count for label, count in used.items()}
        is_open = any(part["isOpen"] for part in (form, *form["properties"]))
        for part in (form, *form["properties"]):
            part["isOpen"] = part["canSwitch"] = False
        for known in form["classes"]:
            known["count"] = counts.get(known["name"], 0)
        upcoming = [] if is_open else state["upcoming"]
        trouble = _WAIT * bool(is_open or (self.worker.trouble and not upcoming))
        return {"upcoming": upcoming, "spent": None, "notice": tab.notice, "trouble": trouble, "warnings": []}

    def _review(self, call: Call) -> Reply:
        """Return a page of the rows that have come up, latest first, or of the suspects, worst first.

        With the order "highest" or "lowest", they go by their measurement, or by the property "of".
        """
        session, file, who, suggestions = self.session, self.store.file, call.tab.who, self.worker.suggestions
        self.worker.want_model()
        doubts = {} if who else suggestions.doubts()
        with self.store.lock:
            labels = session.labels_of(who)
            when = file.place if who else file.latest  # The last change may be another's.
            latest = sorted((*labels.values, *labels.refused), key=when, reverse=True)
            groups = {
                "all": latest,
                "suspects": [row for row in doubts if row in labels.values and row not in session.checked],
                "skipped": session.skipped_by(who),
                "unlabellable": [row for row in latest if row in labels.refused],
            }
        rows = groups.get(call["group"], [row for row in latest if call["name"] in names_of(labels, row)])
        number, terms = read_query(call["query"].casefold())
        if number is not None:
            rows = [row for row in rows if row == number]
        elif terms:
            texts = ("\n".join([in_words(answer_of(labels, r)), *file.cells(r)]).casefold() for r in rows)
            rows = [row for row, text in zip(rows, texts, strict=True) if all(t in text for t in terms)]
        part, sign = labels.by_column().get(call["of"]), {"highest": -1, "lowest": 1}.get(call["order"], 0)
        if sign and part and part.task == "regression":
            rows = sorted(rows, key=lambda row: sign * part.values.get(row, sign * np.inf))
        page = self._page(call, rows)
        for card in page["cards"] if call["group"] == "suspects" else ():
            card["doubt"] = doubts[card["row"]]
        sizes = {group: len(rows) for group, rows in groups.items()}
        return page | {"sizes": sizes, "noSuspects": "" if who else suggestions.without_doubts()}

    def _page(self, call: Call, rows: Any) -> Reply:
        listed = list(map(int, rows[call.whole("start") :][:_PAGE_ROWS]))
        return {"total": len(rows), "cards": self.session.shown(listed, call.tab.who)}
