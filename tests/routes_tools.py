"""The page's routes in this process, with no server and no threads."""

import asyncio
import copy
import json
import time
from pathlib import Path
from urllib.parse import urlencode

from nucal.campaign.setup import open_campaign
from nucal.labels.labels import Asking
from nucal.team.assignments import Team
from nucal.web.lineup import Picking
from nucal.web.links import Links
from nucal.web.routes import Routes
from nucal.web.server import Site
from nucal.web.session import Session, TeamSession
from nucal.web.store import Store


class Page:
    """Its file is written only on demand, so dropping it is a kill. Without `picking`, rows come in order."""

    def __init__(
        self, path="labels.csv", task="classification", picking=None, team=(), overlap=None, **options
    ):
        setup, record = open_campaign("pool.csv", task=task, **options)
        self.store = Store(setup, record, Path(path), options.get("classes", ()))
        made = self.store, picking or Picking(0)
        self.session = TeamSession(*made, Team.of(team, overlap)) if team else Session(*made)
        if picking is None:
            self.session.line_up(dict.fromkeys(range(len(setup.table)), Asking()), len(setup.table))
        self.links = Links(Path("links"), team)
        self.token = self.links.tokens[""]
        self.routes = Routes(self.session, self.links)
        self.worker, self.site = self.routes.worker, Site(self.routes)

    def of(self, who):
        """Return the page as a labeller's link opens it."""
        page = copy.copy(self)
        page.token = self.links.tokens[who]
        return page

    def fetch(self, route, method="GET", **given):
        sent = []

        async def receive():
            return {"type": "http.request", "body": json.dumps(given).encode()}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": method, "path": f"/{self.token}/api/{route}"}
        scope |= {"headers": [(b"host", b"localhost")], "query_string": urlencode(given).encode()}
        asyncio.run(self.site(scope, receive, send))
        self.status = sent[0]["status"]
        return sent[-1]["body"]

    def get(self, route, **given):
        return json.loads(self.fetch(route, **given))

    def call(self, route, **given):
        return json.loads(self.fetch(route, "POST", **given))

    def last(self, part, **given):
        return self.get("progress", parts=part, **given)[part]

    def panel(self, part, **given):
        while not (reply := self.last(part, **given))["isFresh"]:
            time.sleep(0.02)
        assert not reply["error"], reply["error"]
        return reply["result"]

    @property
    def state(self):
        return self.get("state")

    @property
    def values(self):
        assert not self.state["trouble"]
        return self.store.labels.values

    def label(self, *answers):
        for answer in answers:
            row = self.state["upcoming"][0]["row"]
            assert "error" not in (reply := self.call("answer", row=row, answer=answer, inTurn=True)), reply
        return self

    def change(self, row, answer):
        was = self.get("pool", query=f"#{row}", start=0)["cards"][0]["answer"]
        assert "error" not in self.call("answer", row=row, answer=answer, was=was)
        return self

    def worked(self):
        """Let the worker do all that it would."""
        while job := self.worker.next_job():
            self.worker.do(job)
            assert not self.worker.trouble, self.worker.trouble
        return self

    def written(self):
        self.store.write_file()
        assert self.state["isWritten"]
        return self
