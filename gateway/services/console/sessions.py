"""Who is signed in.

A session is two secrets. Browsers send a cookie to every port of its host, so a sandboxed server
that the operator visits is handed it. The key lives in the page's own storage, which ports do not
share, and also serves as the CSRF token. Neither is of use alone.

Sessions end with the process: once the port is free, an open tab sends both to whoever takes it.
"""

import hmac
import secrets
from dataclasses import dataclass

from core.people import Person
from gateway.services.console.links import digest

SESSION_SECONDS = 12 * 3600
MAX_SESSIONS = 20
MAX_ATTEMPTS = 10
ATTEMPT_SECONDS = 60


@dataclass(frozen=True)
class Session:
    id: str  # The cookie's hash.
    key_hash: str
    origin: str
    expires_at: float
    counts_as: Person | None


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session] = {}

    @property
    def last_expiry(self) -> float:
        return max((each.expires_at for each in self._open.values()), default=0)

    def begin(self, origin: str, approver: str, now: float) -> tuple[str, str]:
        """Returns the cookie and the key."""
        cookie, key = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        platform, _, user = approver.partition(":")
        person = Person(platform, user) if approver else None
        session = Session(digest(cookie), digest(key), origin, now + SESSION_SECONDS, person)
        self._open[session.id] = session
        if len(self._open) > MAX_SESSIONS:
            del self._open[next(iter(self._open))]
        return cookie, key

    def find(self, cookie: str, key: str, origin: str, now: float) -> Session | None:
        session = self._open.get(digest(cookie))
        if session is None or not self.is_live(session, now) or session.origin != origin:
            return None
        return session if hmac.compare_digest(session.key_hash, digest(key)) else None

    def is_live(self, session: Session, now: float) -> bool:
        return session.id in self._open and now < session.expires_at

    def end(self, session: Session) -> None:
        self._open.pop(session.id, None)
