"""Who may use the page, and at which addresses."""

import os
import re
import secrets
import socket
from collections.abc import Collection
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nucal.labels.values import OWNER
from nucal.messages import InputError, Note, announce, listing

HOST = "127.0.0.1"
LOOPBACK = (HOST, "localhost", "::1")
_EVERYWHERE = ("0.0.0.0", "::")
_LINK = re.compile(r"^([0-9]{1,5}) ([A-Za-z0-9_-]{24}) ?(.*)$", re.MULTILINE)
_NUMERIC = re.compile(r"[0-9.]+|.*:.*")  # No other site can make such a host its own, as it can a name.
_PUBLIC = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?(/[^?#\s]*)?", re.IGNORECASE)


class Links:
    """A link ends in a token, which says whose it is. They are kept in `memo`, and so survive a restart."""

    def __init__(self, memo: Path, names: Collection[str] = (), host: str = HOST, public: str = "") -> None:
        self.host, self.public, self._memo = host.lower(), public.rstrip("/"), memo
        if not host.strip():  # The system would take that for every address.
            raise InputError("--host is blank. Give an address of this machine, such as 127.0.0.1.")
        if public and not _PUBLIC.fullmatch(public):
            raise InputError(f"--public-url is {public!r}. Give one such as https://example.org/label/.")
        kept = _LINK.findall(memo.read_text("utf-8", "replace")) if os.access(memo, os.R_OK) else []
        self.port = int(kept[0][0]) if kept else 0
        self._kept = {who: token for _, token, who in kept}
        self.tokens = {who: self._kept.get(who) or secrets.token_urlsafe(18) for who in (OWNER, *names)}
        if names and (absent := sorted(self._kept.keys() - self.tokens.keys())):
            announce([f"Until --labellers names them, the links of {listing(absent)} do not work."], Note)

    def of(self, who: str) -> str:
        host = socket.gethostname() if self.host in _EVERYWHERE else self.host
        own = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        return f"{self.public or own}/{self.tokens[who]}/"

    def holder(self, token: str) -> str | None:
        given = token.encode("utf-8", "replace")
        holders = (who for who, own in self.tokens.items() if secrets.compare_digest(given, own.encode()))
        return next(holders, None)

    def keep(self, port: int) -> bool:
        """Tell whether the memo could be written. Those left out stay in it, as a name may be misspelt."""
        self.port = port
        lines = [f"{port} {token} {who}\n" for who, token in (self._kept | self.tokens).items()]
        try:
            with open(self._memo, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
                file.writelines(lines)
        except OSError:
            return False
        return True

    def withdraw(self, who: str) -> None:
        """Put a new link in the place of a labeller's."""
        if who == OWNER or who not in self.tokens:
            raise InputError(f"There is no labeller {who!r}.")
        self.tokens[who] = secrets.token_urlsafe(18)
        if not self.keep(self.port):
            raise InputError(f"The old link works again after a restart, unless you delete {self._memo}.")

    def is_host(self, header: str) -> bool:
        """Any port will do, since a tunnel or a container may end at another one."""
        found = _PUBLIC.fullmatch(f"http://{header}")
        name = found[2].strip("[]").lower() if found and not found[4] else ""
        if self.host in _EVERYWHERE and (_NUMERIC.fullmatch(name) or name == socket.gethostname().lower()):
            return True
        return name in (*LOOPBACK, self.host, urlsplit(self.public).hostname)

    def is_origin(self, origin: str, host: str) -> bool:
        scheme, place, *_ = urlsplit(self.public.lower() or f"http://{host}")
        usual = ":443" if scheme == "https" else ":80"  # Browsers leave it out.
        return origin in (f"http://{host}", f"{scheme}://{place.removesuffix(usual)}")

    def within(self, path: str) -> str:
        """Return a path from its token on. Some proxies take their prefix off, and some leave it."""
        prefix = unquote(urlsplit(self.public).path)
        return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
