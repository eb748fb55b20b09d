"""The `gateway` section."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from core.config.hosts import check_host

_CONSOLE_URL = re.compile(
    r"(https://([a-z0-9.-]+|\[[0-9a-f:]+\])|http://(localhost|127\.0\.0\.1|\[::1\]))(:[0-9]{1,5})?/?",
    re.IGNORECASE | re.ASCII,
)


class GatewaySettings(Struct, frozen=True, kw_only=True):
    owners: tuple[str, ...] = ()
    open_role: Literal["guest", "user"] = "guest"
    allowed_users: tuple[str, ...] = ()
    allow_all_users: bool = False
    #: A message that waited longer than this many seconds is confirmed before it is acted on.
    stale_after: Annotated[float, Meta(gt=0)] = 3600
    #: A message sent during a turn reaches the model in that turn, or waits for one of its own.
    busy_input: Literal["steer", "queue"] = "steer"
    attachment_mb: Annotated[float, Meta(gt=0, le=50)] = 20
    #: How long a stop waits for running turns and unsent replies.
    drain_seconds: Annotated[float, Meta(ge=0, le=600)] = 8
    #: Where health, the approval API and the console are served. Unset takes 8640 if it is free.
    http_host: str = "127.0.0.1"
    http_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    #: Whether the web console is served. It answers only this machine, unless `console_url` is set.
    console: bool = True
    #: The console's address behind a TLS proxy, such as https://gatehouse.example.com.
    console_url: str = ""
    #: History and handled messages older than this are deleted. 0 keeps them.
    retention_days: Annotated[float, Meta(ge=0)] = 0
    #: Whether health asks an idle model's server for its list of models, which keeps it awake.
    watch_model: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        check_host("http_host", self.http_host)
        if self.console_url and not _CONSOLE_URL.fullmatch(self.console_url):
            raise ValueError(
                "console_url must be like https://gatehouse.example.com, with no path. "
                "Plain http is only for localhost"
            )
