"""The `security` section."""

from typing import Annotated

from msgspec import Meta, Struct


class WebsiteBlocklist(Struct, frozen=True, kw_only=True):
    enabled: bool = False
    domains: tuple[str, ...] = ()
    shared_files: tuple[str, ...] = ()


class SecuritySettings(Struct, frozen=True, kw_only=True):
    redact_secrets: bool = True
    allow_private_urls: bool = False
    website_blocklist: WebsiteBlocklist = WebsiteBlocklist()
    write_safe_root: str = ""  # Folders, separated by colons.
    tirith_enabled: bool = True
    tirith_path: str = "tirith"
    tirith_timeout: Annotated[float, Meta(gt=0, le=300)] = 5
    tirith_fail_open: bool = True
    acked_advisories: tuple[str, ...] = ()
    allow_lazy_installs: bool = True
