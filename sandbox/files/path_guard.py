"""Which paths the file tools may read or change, as findings for the gate."""

import errno
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from approvals.actions import Action, Effect, Finding, Kind, Place, Site
from approvals.classifier.zones import zones_for
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import Workspace
from sandbox.base.folders import CREDENTIAL_STORES, SYSTEM_STORES, within
from sandbox.base.mounts import USUAL_HOMES
from sandbox.base.private_tmp import behind
from sandbox.base.view import Access, View
from sandbox.commands.script import absolute, check_path
from sandbox.files import fileops
from sandbox.home import naming

Verb = Literal["Read", "Write", "Delete", "Move"]

#: Every device prefix but that of an ordinary long path, `\\?\C:\`.
_NT_PATH = re.compile(r"\s*(?:/\?\?/|//\./|//\?/(?![A-Za-z]:))")
_END = r"(?:/|\Z)"
_DOTENV = r"(?s:.*)/\.env(?:rc|\.(?!(?:.*\.)?(?:example|sample|template|dist)\Z)[^/]+)?\Z"
_ANY_HOME = r"/root|/(?:home|Users)/[^/]+"
_PROCESSES = rf"/proc/(?:\d+|self|thread-self){_END}"
_NEVER_WRITTEN = (
    rf"/(?:proc|sys|dev(?!/shm/)|etc/(?:passwd|group)){_END}"
    r"|.*/(?:systemd/.*gatehouse-gateway|Launch(?:Agents|Daemons)/.*gatehouse)"
)
_DECISIVE = ("protected-path", "safe-root", "ssh-config")  # These outrank "out of sight".


@dataclass(frozen=True)
class Target:
    """A path that a tool was given, and what the guard makes of it."""

    path: str  # Absolute and, on this machine, without links.
    site: Site
    place: Place
    findings: tuple[Finding, ...] = ()
    is_link: bool = False  # The last name of the path as given.
    readable: bool = False  # Whether its content may be shown.

    @property
    def blocked(self) -> bool:
        return any(finding.effect is Effect.BLOCK for finding in self.findings)

    @property
    def asks(self) -> bool:
        """Whether the path itself is reason for a card."""
        return not self.blocked and (bool(self.findings) or self.place is not self.site.place)

    def action(self, tool: str, deed: str, kind: Kind = Kind.READ, **arguments: Any) -> Action:
        """What to hand the gate, and `Backends.files` once it is granted."""
        site, text = self.site, f"{deed} {self.path}"
        arguments |= {"path": self.path, "backend": site.backend}
        root = site.writable[0] if site.writable else site.directory
        return Action(kind, tool, text, root, self.place, "", arguments, self.findings)


class PathGuard:
    """Judges a path as given and as resolved, in any letter case. With `local` it does I/O."""

    def __init__(
        self,
        site: Site,
        config: Config,
        home: Home,
        workspace: Workspace,
        *,
        local: bool,
        view: View | None = None,
        private_tmp: bool = False,
    ) -> None:
        self._site, self.local, self._view, self._private_tmp = site, local, view, private_tmp
        self._home = workspace.home
        roots = filter(None, map(str.strip, config.security.write_safe_root.split(":")))
        self._safe_roots = [absolute(root, site.user_home, site.user_home) for root in roots]
        homes = self._spellings(map(str, (home.root, home.env, home.config, home.database)))
        credentials = self._spellings(f"{site.user_home}/{name}" for name in CREDENTIAL_STORES)
        system = self._spellings(sorted({*site.hidden, *SYSTEM_STORES}.difference(credentials)))
        stores = [store for store in (*credentials, *system) if not within(site.user_home, [store])]
        others = rf"(?:{_ANY_HOME})/(?:{'|'.join(map(re.escape, CREDENTIAL_STORES))}){_END}"
        # A workspace may lie beneath /run or the folder of all workspaces; nothing opens ~/.ssh.
        chosen = [path for path in site.writable if not within(site.user_home, [path])]
        own = [path for path in chosen if not within(path, (*credentials, *homes))]
        skills = self._spellings(map(str, workspace.skill_folders))
        usual = [f"{site.user_home}/{folder}" for folder in USUAL_HOMES]
        # A credential file that is lent to commands is not for the model's eyes.
        shown = self._spellings(
            path
            for path in site.readable
            if not within(path, usual) or within(path, [f"{folder}/skills" for folder in usual])
        )
        ssh = re.escape(f"{site.user_home}/.ssh/")
        public = rf"(?!(?-i:{ssh}(?:config|known_hosts|[^/]+\.pub))\Z)"
        #: Matches, from the start and ignoring case, each real path whose content is withheld.
        self.unreadable = "|".join((
            _DOTENV,
            _PROCESSES,
            _beneath(homes, skills),
            f"{public}(?:{_beneath(stores, (*own, *shown))}|(?!{_exactly(shown)}){others})",
        ))  # fmt: skip
        gateway = (*homes, *site.gateway_paths)
        never = (_beneath(gateway, set(own) - set(gateway)), _beneath(stores, own))
        self._unwritable = "|".join((_NEVER_WRITTEN, others, *never))

    def judge(self, raw: str, verb: Verb = "Read", *, attended: bool = False) -> Target:
        """`attended` says that a person can be asked. Raises `InvalidAction` for a bad path."""
        site = self._site
        if _NT_PATH.match(raw.replace("\\", "/")):  # On Windows, resolving one is the harm.
            finding = _denial("nt-path", verb, raw, "is a Windows NT/device-namespace path.")
            return Target(raw, site, site.place, (finding,))
        given = absolute(raw, site.directory, site.user_home)
        given = self._as_commands_see(given, verb) if raw.startswith("~/") else given
        real = self._resolve(given)
        access = self._access(real)
        withheld = any(re.match(self.unreadable, path, re.I) for path in (given, real))
        readable = not withheld and access is not Access.HIDDEN and self._opens(real)
        if verb != "Read":
            findings = self._change(raw, verb, given, real, attended)
        elif withheld:
            findings = [protected(verb, raw)]
        else:
            findings = []
        if access is Access.HIDDEN and not any(f.rule in _DECISIVE for f in findings):
            findings = [_denial("hidden-path", verb, raw, "is out of the sandbox's sight.")]
        if not any(f.effect is Effect.BLOCK for f in findings) and self._leaves_a_link(raw):
            why = "has '..' after what may be a link. Name the file without '..'."
            findings = [_denial("ambiguous-path", verb, raw, why)]
        place = site.place if verb == "Read" or access is Access.WRITE else Place.HOST
        place = Place.HOST if site.fault else place
        is_link = self.local and os.path.islink(self.on_disk(given))
        target = Target(real, site, place, tuple(findings), is_link, readable)
        # A refusal must not say where a link leads.
        return Target(given, site, site.place, target.findings) if target.blocked else target

    def read_unasked(self, target: Target, limit: int) -> bytes:
        """The gateway's own look at a local file, for a card or the system prompt."""
        if not (self.local and target.readable):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return fileops.read(self.on_disk(target.path), limit, sole_name=True)

    def on_disk(self, path: str) -> str:
        """Where the gateway finds a path of the sandbox's."""
        return behind(self._view, path) if self._view and self._private_tmp else path

    def _change(self, raw: str, verb: Verb, given: str, real: str, attended: bool) -> list[Finding]:
        # The folder may be a link. If the file is one, its target is judged for what it is.
        folder = f"{self._site.user_home}/.ssh"
        spared = (f"{folder}/config", f"{self._resolve(folder)}/config") if verb == "Write" else ()
        ssh_config = real in map(self._resolve, spared)
        names = [name for name in (given, real) if name not in spared]
        if any(re.match(self._unwritable, name, re.I) for name in names):
            return [protected(verb, raw)]
        if self._safe_roots and not within(real, self._spellings(self._safe_roots)):
            outside = f"is outside HERMES_WRITE_SAFE_ROOT ({':'.join(self._safe_roots)})."
            return [_denial("safe-root", verb, raw, outside)]
        if ssh_config and not attended:
            return [_denial("ssh-config", verb, raw, "needs a person's approval; nobody is here.")]
        if ssh_config:
            return [_question("ssh-config", "the SSH client's settings can run commands", real)]
        zones = zones_for(self._site).of(real) | zones_for(self._site).of(real.lower())
        if "login" in zones:
            return [_question("login-file", "changes what runs when someone signs in", real)]
        if zones & {"config", "system"} and not within(real, self._site.writable):
            return [_question("system-file", "changes the system's settings or programs", real)]
        return []

    def _as_commands_see(self, path: str, verb: Verb) -> str:
        """The workspace's own version of a path in the home, unless its name is guarded."""
        if not self._view or re.match(self.unreadable, path, re.I):
            return path
        if verb != "Read" and self._change(path, verb, path, path, attended=True):
            return path
        return naming.for_file_tool(path, self._site.user_home, self._home, changing=verb != "Read")

    def _leaves_a_link(self, raw: str) -> bool:
        """The kernel takes `link/..` to the target's parent, and `absolute` to the link's."""
        steps = raw.split("/")
        if ".." not in steps:
            return False
        check_path(f"/{raw}")  # Bounds the work below.
        for at in (at for at, step in enumerate(steps) if step == ".."):
            if self.local:
                left = absolute(
                    "/".join([*steps[:at], "."]), self._site.directory, self._site.user_home
                )
                if os.path.islink(self.on_disk(left)):
                    return True
            elif set(steps[:at]) - {"", ".", "..", "~"}:  # Links there cannot be seen from here.
                return True
        return False

    def _resolve(self, path: str) -> str:
        if not self.local:
            return path
        on_disk = self.on_disk(path)
        real = os.path.realpath(on_disk)
        if self._view and on_disk != path and within(real, [self._view.temporary]):
            real = "/tmp" + real.removeprefix(self._view.temporary)
        return absolute(real, "/", "")

    def _opens(self, real: str) -> bool:
        """Whether the sandbox could open the same file as the gateway does."""
        if not self._view:
            return True
        if within(real, ("/dev", "/proc")):  # It has its own.
            return False
        path = Path(self.on_disk(real))
        return os.geteuid() != 0 or (
            _mode_allows(path, os.R_OK) and all(_mode_allows(up, os.X_OK) for up in path.parents)
        )

    def _access(self, real: str) -> Access:
        return self._view.access(self.on_disk(real)) if self._view else Access.WRITE

    def _spellings(self, paths: Iterable[str]) -> list[str]:
        """Each path, and where it leads if a dotfile manager has made it a link."""
        paths = list(paths)
        return list(dict.fromkeys((*paths, *map(os.path.realpath, paths if self.local else ()))))


def _mode_allows(path: Path, wanted: int) -> bool:
    """For root without its capabilities. What is not there hides nothing."""
    try:
        status = path.stat()
    except OSError:
        return True
    in_group = status.st_gid in (os.getegid(), *os.getgroups())
    return bool(status.st_mode >> (6 if status.st_uid == 0 else 3 * in_group) & wanted)


def _exactly(folders: Iterable[str]) -> str:
    names = "|".join(re.escape(folder.rstrip("/")) for folder in folders)
    return f"(?-i:{names}){_END}" if names else "(?!)"


def _beneath(folders: Iterable[str], exceptions: Iterable[str]) -> str:
    """A pattern for what the folders hold, less the exceptions that lie within them."""
    exceptions, patterns = list(exceptions), []
    for folder in folders:
        spared = [path for path in exceptions if within(path, [folder])]
        patterns.append(f"(?!{_exactly(spared)})" * bool(spared) + re.escape(folder.rstrip("/")))
    return f"(?:{'|'.join(patterns)}){_END}"


def protected(verb: Verb, raw: str) -> Finding:
    return _denial("protected-path", verb, raw, "is a protected system/credential file.")


def _denial(rule: str, verb: Verb, raw: str, why: str) -> Finding:
    return Finding(rule, Effect.BLOCK, f"{verb} denied: '{raw[:300]}' {why}", raw[:300])


def _question(rule: str, why: str, path: str) -> Finding:
    return Finding(rule, Effect.ASK, why, path, destructive=True, reaches_out=True)
