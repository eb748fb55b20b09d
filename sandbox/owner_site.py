"""The site that the gate would be given for an owner, for those who explain the policy."""

import asyncio
from dataclasses import replace

from approvals.actions import Site
from approvals.explanation import OWNER
from core.config.source import ConfigSource
from sandbox.backends import Backends
from sandbox.base.folders import within


def owner_site(backends: Backends) -> Site:
    return backends.site(backends.workspace(OWNER.conversation, OWNER.role))


def site_from_shell(source: ConfigSource, directory: str) -> Site:
    """Without a gateway, and without contacting a backend.

    On the local backend, `directory` counts as the workspace unless it lies in the real one.
    """
    backends = Backends(source)
    if source.current.terminal.backend != "local":
        return owner_site(backends)
    asyncio.run(backends.find_sandbox())
    site = owner_site(backends)
    if not within(directory, site.writable[:1]):
        site = replace(site, writable=(directory, *site.writable[1:]))
    return replace(site, directory=directory)
