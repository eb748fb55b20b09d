"""Turns a request into what the gate judges. The client acts by itself, with no sandbox."""

import os
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from approvals.actions import Action, Finding, Kind, Place, Site
from approvals.classifier.zones import zones_for
from core.config.schema import Config
from core.home import Home
from gateway.services.approval_api import hook_guard
from gateway.services.approval_api.shapes import Asked
from sandbox.base.backend import Workspace
from sandbox.base.folders import within
from sandbox.base.sites import default_site
from sandbox.commands.script import absolute
from sandbox.files.path_guard import PathGuard
from sandbox.network.foresight import foresee

_KINDS = {"command": Kind.COMMAND, "write": Kind.WRITE, "action": Kind.QUESTION}


def describe(asked: Asked, config: Config, home: Home) -> tuple[Site, Action]:
    """Reads the file system, so call it off the event loop."""
    directory = asked.directory and absolute(asked.directory, "/", "")
    site = _site(absolute(asked.workspace, "/", "") if asked.workspace else directory, config, home)
    site = replace(site, directory=directory or site.directory)
    tool = asked.tool or "a script"
    if asked.kind == "host":
        return site, structs.replace(foresee(asked.text, config, home, tool), detail=asked.detail)
    kind, text = _KINDS[asked.kind], asked.text
    findings: tuple[Finding, ...] = ()
    if kind is Kind.WRITE:
        path, findings = _write(asked, site, config, home)
        text = f"write {path}"
    elif kind is Kind.COMMAND:
        findings = tuple(hook_guard.for_command(text, site, asked.guarded))
    return site, Action(kind, tool, text, directory, Place.HOST, asked.detail, {}, findings)


def _site(directory: str, config: Config, home: Home) -> Site:
    """The client's directory counts as a workspace, unless that would unguard what lies in it."""
    usual = default_site(config, home)
    usual = replace(usual, place=Place.HOST, has_host=False, backend="the client's machine")
    if not directory:
        return usual
    guarded = any(
        path == "/"
        or zones_for(usual).of(path) & {"config", "system", "vital", "login"}
        or within(path, usual.gateway_paths)
        or (within(path, usual.hidden) and not _holds_work(path, usual))
        for path in (directory, os.path.realpath(directory))
    )
    writable = usual.writable if guarded else (directory, *usual.writable[1:])
    return replace(usual, directory=directory, writable=writable)


def _holds_work(folder: str, site: Site) -> bool:
    return hook_guard.is_own_work(folder, site) or folder.startswith("/run/media/")


def _write(asked: Asked, site: Site, config: Config, home: Home) -> tuple[str, tuple[Finding, ...]]:
    root = Path(site.writable[0])
    guard = PathGuard(
        site, config, home, Workspace("client", "token", root, root, root), local=True
    )
    paths = [asked.text]
    if ".." in asked.text.split("/"):  # After a link, the kernel reads it otherwise than the guard.
        paths.append(os.path.realpath(os.path.join(site.directory, os.path.expanduser(paths[0]))))
    findings: list[Finding] = []
    for path in reversed(paths):
        target = guard.judge(path, "Write", attended=True)
        real = os.path.realpath(target.path)
        spared = hook_guard.is_own_work(real, site) and not within(real, site.gateway_paths)
        if not spared or config.security.write_safe_root:
            findings += target.findings
        given = absolute(path, site.directory, site.user_home)
        findings += hook_guard.for_write(given, asked.guarded)
    return target.path, tuple(findings)
