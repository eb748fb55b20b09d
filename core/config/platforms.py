"""The `platforms` section. Each key can also be set as `<PLATFORM>_<KEY>` in `.env`."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from core import proxies
from core.config.hosts import check_host

Port = Annotated[int, Meta(ge=0, le=65535)]


class PlatformSettings(Struct, frozen=True, kw_only=True):
    enabled: bool | None = None  # Unset means on once it has a token.
    token: str = ""  # <PLATFORM>_BOT_TOKEN
    base_url: str = ""
    home_channel: str = ""
    allow_from: tuple[str, ...] = ()  # <PLATFORM>_ALLOWED_USERS
    allow_all_users: bool = False
    allow_admin_from: tuple[str, ...] = ()
    group_allow_from: tuple[str, ...] = ()  # <PLATFORM>_GROUP_ALLOWED_USERS: in groups only.
    group_allowed_chats: tuple[str, ...] = ()  # Everyone in these is a guest.
    allowed_roles: tuple[str, ...] = ()  # Everyone who holds one is a guest.
    allowed_channels: tuple[str, ...] = ()  # If set, every other group is ignored.
    ignored_channels: tuple[str, ...] = ()
    free_response_channels: tuple[str, ...] = ()  # No mention is needed in these.
    require_mention: bool = True
    allow_bots: Literal["none", "mentions", "all"] = "none"
    unauthorized_dm_behavior: Literal["pair", "ignore", "decline"] | None = None
    env_passthrough: tuple[str, ...] = ()
    extra: dict[str, Any] = {}  # Keys that only another package's adapter knows.

    @property
    def active(self) -> bool:
        return bool(self.token) if self.enabled is None else self.enabled

    @property
    def fault(self) -> str:
        """Why no adapter could work with these, with the fix. It takes no call to find out."""
        return ""


class HttpSettings(PlatformSettings, frozen=True, kw_only=True):
    """Of a platform that is reached over HTTP."""

    proxy: str = ""  # HTTP or SOCKS. Unset follows HTTPS_PROXY and ALL_PROXY.

    @property
    def fault(self) -> str:
        if self.proxy and not proxies.is_usable(self.proxy):
            name = type(self).__name__.removesuffix("Settings").lower()
            return f"set platforms.{name}.proxy to {proxies.WANTED}"
        return ""


class TelegramSettings(HttpSettings, frozen=True, kw_only=True):
    base_url: str = "https://api.telegram.org/bot"
    base_file_url: str = ""  # Unset follows `base_url`.
    webhook_url: str = ""  # Unset means long polling.
    webhook_host: str = "127.0.0.1"
    webhook_port: Port = 8443
    webhook_secret: str = ""

    def __post_init__(self) -> None:
        check_host("webhook_host", self.webhook_host)

    @property
    def fault(self) -> str:
        if self.base_url and not self.base_url.startswith(("http://", "https://")):
            return "set platforms.telegram.base_url to an http:// or https:// address"
        if self.webhook_url and not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", self.webhook_secret):
            return (
                "webhook mode needs a secret: set TELEGRAM_WEBHOOK_SECRET in .env to 16 to 256 "
                "letters, digits, _ or -, such as the output of `openssl rand -hex 32`"
            )
        return super().fault


class DiscordSettings(HttpSettings, frozen=True, kw_only=True):
    gateway_url: str = ""
    auto_thread: bool = False


class SlackSettings(HttpSettings, frozen=True, kw_only=True):
    app_token: str = ""


class EmailSettings(PlatformSettings, frozen=True, kw_only=True):
    address: str = ""
    username: str = ""  # Unset means the address.
    password: str = ""
    authserv_id: str = ""  # How the receiving server names itself in Authentication-Results.
    imap_host: str = ""
    imap_port: Port = 993
    imap_security: Literal["tls", "starttls"] | None = None  # Unset: starttls on port 143 only.
    smtp_host: str = ""
    smtp_port: Port = 587
    smtp_security: Literal["tls", "starttls"] | None = None  # Unset: tls on port 465 only.
    ca_file: str = ""  # Unset means the system's certificate authorities.
    folder: str = "INBOX"
    poll_interval: Annotated[float, Meta(gt=0, le=86400)] = 15  # Seconds.
    mails_per_hour: Annotated[int, Meta(ge=1)] = 30  # Taken from one sender.

    @property
    def active(self) -> bool:
        return bool(self.address) if self.enabled is None else self.enabled


class WhatsappSettings(HttpSettings, frozen=True, kw_only=True):
    base_url: str = "https://graph.facebook.com"
    api_version: str = "v24.0"
    phone_number_id: str = ""
    app_secret: str = ""
    verify_token: str = ""
    webhook_host: str = "127.0.0.1"
    webhook_port: Port = 8090
    webhook_path: Annotated[str, Meta(pattern=r"^/[\w./-]*$")] = "/whatsapp/webhook"
    dm_policy: Literal["pairing", "open", "allowlist", "disabled"] = "pairing"  # None admits more.
    template: str = ""  # Sent when a message must wait for the 24-hour window to reopen.
    template_language: str = "en_US"

    def __post_init__(self) -> None:
        check_host("webhook_host", self.webhook_host)

    @property
    def active(self) -> bool:
        return bool(self.enabled)


class WebhookRoute(Struct, frozen=True, kw_only=True):
    enabled: bool = True
    secret: str = ""
    events: tuple[str, ...] = ()  # Empty accepts every event.
    prompt: str = ""
    skills: tuple[str, ...] = ()
    deliver: str = "log"
    deliver_extra: dict[str, str] = {}
    deliver_only: bool = False  # Send the filled-in prompt itself, with no model.


class WebhookSettings(PlatformSettings, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 8644
    secret: str = ""  # For routes that have none of their own.
    rate_limit: Annotated[int, Meta(ge=1)] = 30  # Deliveries a minute, for each route.
    max_body_bytes: Annotated[int, Meta(ge=1, le=25 * 2**20)] = 2**20
    routes: dict[str, WebhookRoute] = {}

    def __post_init__(self) -> None:
        check_host("host", self.host)


class MsgraphWebhookSettings(PlatformSettings, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 8646
    webhook_path: str = "/msgraph/webhook"
    health_path: str = "/health"
    client_state: str = ""  # The secret that each subscription was made with.
    accepted_resources: tuple[str, ...] = ()  # Empty accepts every resource.
    allowed_source_cidrs: tuple[str, ...] = ()  # Empty accepts only loopback.
    max_body_bytes: Annotated[int, Meta(ge=1, le=25 * 2**20)] = 2**20
    prompt: str = ""
    skills: tuple[str, ...] = ()
    deliver: str = "log"

    def __post_init__(self) -> None:
        check_host("host", self.host)

    @property
    def is_on_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or bool(re.fullmatch(r"127[.0-9]+", self.host))


class ApiServerSettings(PlatformSettings, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 8642
    key: str = ""
    cors_origins: tuple[str, ...] = ()
    model_name: str = "gatehouse"

    def __post_init__(self) -> None:
        check_host("host", self.host)


class Platforms(Struct, frozen=True, kw_only=True):
    telegram: TelegramSettings = TelegramSettings()
    discord: DiscordSettings = DiscordSettings()
    slack: SlackSettings = SlackSettings()
    email: EmailSettings = EmailSettings()
    whatsapp: WhatsappSettings = WhatsappSettings()
    webhook: WebhookSettings = WebhookSettings()
    msgraph_webhook: MsgraphWebhookSettings = MsgraphWebhookSettings()
    api_server: ApiServerSettings = ApiServerSettings()
