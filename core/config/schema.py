"""Every setting, with its default."""

from typing import Literal

from msgspec import Struct

from core.config.approvals import ApprovalSettings, SavedEntry
from core.config.checkpoints import CheckpointSettings
from core.config.files import DisplaySettings, SkillSettings
from core.config.gateway import GatewaySettings
from core.config.models import AuxiliarySettings, ModelSettings, ProviderSettings
from core.config.platforms import Platforms, PlatformSettings
from core.config.security import SecuritySettings
from core.config.terminal import TerminalSettings
from core.config.turns import AgentSettings
from core.config.web import McpServer, WebSettings

NOT_KEYS = ("env", "env_file_names", "former_secrets", "other_platforms", "sources", "warnings")


class Config(Struct, frozen=True, kw_only=True):
    model: ModelSettings = ModelSettings()
    providers: dict[str, ProviderSettings] = {}
    fallback_providers: tuple[ModelSettings, ...] = ()
    auxiliary: AuxiliarySettings = AuxiliarySettings()
    agent: AgentSettings = AgentSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    command_allowlist: tuple[str | SavedEntry, ...] = ()
    security: SecuritySettings = SecuritySettings()
    terminal: TerminalSettings = TerminalSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    gateway: GatewaySettings = GatewaySettings()
    platforms: Platforms = Platforms()
    web: WebSettings = WebSettings()
    mcp_servers: dict[str, McpServer] = {}
    skills: SkillSettings = SkillSettings()
    display: DisplaySettings = DisplaySettings()
    timezone: str = ""  # For schedules and for the times that people read. Unset is the machine's.
    unauthorized_dm_behavior: Literal["pair", "ignore", "decline"] | None = None
    unauthorized_dm_decline_message: str = "Sorry, I can only chat with my owner."

    # Filled in by the loader; these are not keys.
    #: The process environment with `.env` over it. `os.environ` itself is never changed.
    env: dict[str, str] = {}
    env_file_names: frozenset[str] = frozenset()  # Those of `env` that `.env` sets.
    former_secrets: tuple[str, ...] = ()  # Replaced since the start, and still masked.
    #: Platforms that other packages add, by name.
    other_platforms: dict[str, PlatformSettings] = {}
    #: Dotted key -> where its value came from, such as `config.yaml:12` or `.env:3 (NAME)`.
    sources: dict[str, str] = {}
    warnings: tuple[str, ...] = ()

    def platform(self, name: str) -> PlatformSettings:
        if name in Platforms.__struct_fields__:
            settings: PlatformSettings = getattr(self.platforms, name)
            return settings
        return self.other_platforms.get(name, _UNCONFIGURED)

    def enabled_platforms(self) -> list[str]:
        """Those on which people chat."""
        names = (*Platforms.__struct_fields__, *self.other_platforms)
        return [name for name in names if name not in _NOT_CHATS and self.platform(name).active]


_NOT_CHATS = ("webhook", "msgraph_webhook", "api_server")
_UNCONFIGURED = PlatformSettings()
