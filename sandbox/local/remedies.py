"""Why bubblewrap does not start here, and the steps that let it.

Each answer is one sentence of cause, then the fix.
"""

import os
import re
import shutil
from pathlib import Path

from sandbox.commands.environment import SYSTEM_PATH

SYSCTLS = Path("/proc/sys")
CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
_INSTALLERS = {
    "apt": "apt install",
    "dnf": "dnf install",
    "zypper": "zypper install",
    "pacman": "pacman -S",
    "apk": "apk add",
}
_NAMESPACES = re.compile(r"namespace|[ug]id map|setgroups|make / slave|pivot_root")
_PROC = re.compile(r"mount(ing)? proc")
_APPARMOR = (
    "Run `sudo apt install bubblewrap apparmor-profiles apparmor-utils`, then "
    "`sudo install -m 0644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/`, then "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_CONTAINER = (
    "For Docker, start it with `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined`, which weakens the container's own "
    "walls. For LXC, turn nesting on."
)
_UNIT = "If it runs as a service, take {} out of its unit, and restart it."


def for_missing() -> str:
    known = (words for name, words in _INSTALLERS.items() if shutil.which(name, path=SYSTEM_PATH))
    installer = next(known, "")
    fix = f"Run `sudo {installer} bubblewrap`." if installer else "Install that package."
    return f"bubblewrap is not installed. {fix}"


def for_error(error: str) -> str:
    """`error` is what bubblewrap printed."""
    cause, fix = _diagnose(error)
    said = error.strip().rpartition("\n")[2].partition(". ")[0].rstrip(".")[:200]
    return f"{cause} ({said}). {fix}"


def _diagnose(error: str) -> tuple[str, str]:
    contained = any(map(os.path.exists, CONTAINER_MARKS))
    if _NAMESPACES.search(error):
        return _of_namespaces(error, contained)
    if _PROC.search(error):
        settings = "ProtectKernelTunables, ProtectKernelLogs, ProtectHostname and ProcSubset"
        fix = _CONTAINER if contained else _UNIT.format(settings)
        return "Parts of /proc are covered, so bubblewrap may not mount its own", fix
    if "Unknown option" in error:
        return "bubblewrap is too old", "Install version 0.5 or later."
    if re.search(r"mount flags|remount", error):
        fix = "Find it with `findmnt`, and mend it or take it away with `sudo umount -l`."
        return "A mount of this machine does not work, which stops bubblewrap", fix
    return "bubblewrap does not start", "Mend that, until `bwrap --ro-bind / / true` succeeds."


def _of_namespaces(error: str, contained: bool) -> tuple[str, str]:
    off = "User namespaces, which bubblewrap needs, are switched off"
    if _sysctl("user.max_user_namespaces") == "0":
        return off, _setting("user.max_user_namespaces", 15000)
    if _sysctl("kernel.unprivileged_userns_clone") == "0":
        return off, _setting("kernel.unprivileged_userns_clone", 1)
    if "ENOSPC" in error:
        fix = "Raise the one that is too low in `sysctl -a -r 'user.max_.*_namespaces'`."
        return "This user may make no more namespaces", fix
    if contained:
        return "This container withholds the namespaces that bubblewrap needs", _CONTAINER
    if _sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return "AppArmor withholds user namespaces from bubblewrap", _APPARMOR
    fix = _UNIT.format("RestrictNamespaces and any SystemCallFilter on @mount")
    return "bubblewrap is refused its namespaces", f"{fix} Otherwise the kernel may lack them."


def _sysctl(name: str) -> str:
    try:
        return (SYSCTLS / name.replace(".", "/")).read_text().strip()
    except OSError:
        return ""


def _setting(name: str, value: int) -> str:
    file = "/etc/sysctl.d/99-userns.conf"
    return f"Run `echo {name}={value} | sudo tee -a {file}`, then `sudo sysctl -p {file}`."
