"""Says whether a command plainly can't work in the sandbox, and whether its text says all it does.

A wrong "sandbox" costs a failed run, after which the model may ask for the host. A wrong "host"
costs a card. So only plain cases are listed.
"""

import re
from collections.abc import Callable, Sequence

from approvals.classifier.contained import FOUND
from approvals.classifier.rules.rule import has_subcommand
from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.files import CHANGES, KNOWN_PROGRAMS, TAKES_NO_FILES
from approvals.classifier.shell.launchers import container_command
from approvals.classifier.shell.strangers import shell_arguments
from approvals.classifier.zones import Zones

_ALWAYS = {
    program: reason
    for reason, programs in {
        "runs as another user": "sudo doas su runuser pkexec run0 sudoedit chroot nsenter",
        "talks to the service manager": "systemctl service journalctl loginctl launchctl "
        "systemd-run timedatectl hostnamectl resolvectl supervisorctl rc-service crontab at atq",
        "talks to the container engine": "docker docker-compose podman lxc incus virsh",
        "sees or signals other processes": "ps top htop pgrep pidof pstree pkill killall killall5 "
        "lsof fuser",
        "manages this machine": "shutdown reboot halt poweroff init telinit umount swapon swapoff "
        "modprobe insmod rmmod iptables nft ufw firewall-cmd useradd userdel usermod adduser "
        "deluser groupadd groupdel passwd chpasswd gpasswd visudo fdisk parted dmesg nmcli "
        "setenforce lvremove cryptsetup zfs zpool",
        "needs the gateway's own files": "gatehouse",
    }.items()
    for program in programs.split()
}
_PACKAGE_CHANGES = (
    "install|reinstall|remove|purge|autoremove|update|upgrade|*-upgrade|add|del|erase|uninstall"
)
_BY_SUBCOMMAND = {
    **dict.fromkeys(names("apt apt-get aptitude dnf yum zypper apk snap brew"), _PACKAGE_CHANGES),
    "ip": "* add|del|delete|set|flush",
}
_BY_FLAG = {
    "dpkg": ("-i", "-r", "-P", "--install", "--remove", "--purge", "--configure"),
    "rpm": ("-U", "-e", "--install", "--upgrade", "--erase"),
    "pacman": ("-S", "-R", "-U"),
    "sysctl": ("-w", "-p", "--system"),
    "npm": ("-g", "--global"),
    "ss": ("-p", "--processes"),
    "netstat": ("-p",),
}
_ONLY_READS = names("ls list view info search outdated root help completion version")
#: Where a client keeps the credentials that it can't work without.
_SIGNS_IN_WITH = {
    **dict.fromkeys(names("ansible ssh sftp ssh-add ssh-copy-id mosh"), "~/.ssh"),
    "aws": "~/.aws",
    "az": "~/.azure",
    "gcloud": "~/.config/gcloud",
    "gsutil": "~/.config/gcloud",
    "gh": "~/.config/gh",
    "helm": "~/.kube",
    "kubectl": "~/.kube",
}
_OFFLINE = {
    "helm": names("help completion version create lint template package repo dependency"),
    "kubectl": names("help completion kustomize plugin options"),
    "gh": names("help completion version environment formatting reference"),
    "az": names("version"),
    "gcloud": names("help version topic"),
}
_EXPLAINS = names("docker docker-compose podman systemctl apt apt-get dnf brew snap")
_GIT_NETWORK = names("push pull fetch clone ls-remote")
_GIT_CHOOSES_PROGRAM = names(
    "-c --config --config-env --exec --exec-path --receive-pack --upload-pack --template"
)
_SSH_ADDRESS = re.compile(r"ssh://|(?:[\w.-]+@)?[\w.-]+:(?!//)")

#: Do only what their arguments say. Any other program may run code that the agent wrote.
_SELF_CONTAINED = (
    (KNOWN_PROGRAMS | TAKES_NO_FILES | frozenset(_ALWAYS) | frozenset(_BY_SUBCOMMAND))
    | names(
        "id whoami uname hostname uptime free pwd ss netstat mount dig ping lsblk column sysctl"
    )
) - names(
    "git make npm yarn pnpm cargo perl ruby source npx uvx docker-compose vi vim nvim emacs ex ed "
    "crontab at"
)
_LOADS_FILES = "build|buildx|compose|run|create|stack|play|kube|load|link|enable|image|container"
_HARMLESS_VARIABLE = re.compile(r"(?:LANG|LC_[A-Z]+|TZ|NO_COLOR|DEBIAN_FRONTEND|[a-z_0-9]+)=")
_SYSTEM_PROGRAM = re.compile(r"(?:(?:/usr(?:/local)?)?/s?bin/)?[^/$`]+")


def needs_host(
    calls: Sequence[Call], zones: Zones, pushes_nearby: bool, relayed: Callable[[Call], bool]
) -> str:
    """The first reason, in plain words; empty if there is none."""
    for call in (call for call in calls if not call.is_prose):
        nearby = pushes_nearby and (call.program, call.verb) == ("git", "push")
        if not nearby and (reason := _program_reason(call, zones)) and not relayed(call):
            return f"{call.program} {reason}"
        for use in (u for u in call.accesses if not (call.context.typed and u.how == "mention")):
            if "hidden" in use.zones:
                return f"it uses {_in_words(use.path)}, which the sandbox hides"
            if use.how in CHANGES and "outside" in use.zones and use.path[0] == "/":
                return f"it changes {_in_words(use.path)}, outside the workspace"
            if "disk" in use.zones and use.how != "list":
                return f"it uses the device {_in_words(use.path)}"
    return ""


def _in_words(path: str) -> str:
    """Without the stand-in for whatever `find` or `xargs` will come upon."""
    start, found, rest = path.partition(FOUND)
    if not found:
        return path
    name = rest.rpartition("/")[2] if "/" in rest else ""
    named = f" named {name}" if name and FOUND not in name else ""
    return f"files{named} under {start.rpartition('/')[0] or '/'}"


def _program_reason(call: Call, zones: Zones) -> str:
    program = call.program
    if _only_describes_itself(call) or _only_plans(call):
        return ""
    if program in _ALWAYS:
        return _ALWAYS[program]
    if program == "kill" and call.args[:1] != ["-l"] and any(map(str.isdigit, call.operands)):
        return "signals a process outside the sandbox"
    if (
        (program in _BY_SUBCOMMAND and has_subcommand(call, _BY_SUBCOMMAND[program]))
        or (program in _BY_FLAG and call.has(*_BY_FLAG[program]) and call.verb not in _ONLY_READS)
        or (program == "mount" and call.operands)
    ):
        return "changes or inspects this machine"
    if shell_arguments(call) is not None:
        return "signs in to another machine"
    store = "~/.ssh" if _over_ssh(call) else _SIGNS_IN_WITH.get(program)
    if store and not _works_offline(call) and "hidden" in zones.of(zones.resolve(store, "/")):
        return f"signs in with {store}, which the sandbox hides"
    return ""


def _works_offline(call: Call) -> bool:
    if "--help" in call.options or call.verb in _OFFLINE.get(call.program, ()):
        return True
    if call.program == "kubectl":
        only_prints = call.verb in ("create", "run") and not call.has("-f", "--filename")
        return "--client" in call.options or (only_prints and "--dry-run=client" in call.args)
    return call.program == "aws" and "--generate-cli-skeleton" in call.options


def _only_describes_itself(call: Call) -> bool:
    if call.args in (["--help"], ["--version"], ["-V"]):
        return True
    if call.program == "aws":
        return "help" in call.args[:3]
    # After `run` or `exec`, the flag may belong to the command in the container.
    asks_for_help = call.args[-1:] == ["--help"] and len(call.args) <= 3
    return asks_for_help and call.program in _EXPLAINS and call.verb not in ("run", "exec")


def _only_plans(call: Call) -> bool:
    if call.program in ("apt", "apt-get"):
        return call.has("-s", "--simulate", "--dry-run")
    if call.program == "docker-compose" or (call.program == "docker" and call.verb == "compose"):
        return container_command(call)[:1] == ["config"]
    return False


def _over_ssh(call: Call) -> bool:
    if call.program in ("scp", "rsync"):
        return any(map(_SSH_ADDRESS.match, call.operands))
    if call.program != "git" or call.verb not in _GIT_NETWORK:
        return False
    if any(map(_SSH_ADDRESS.match, call.operands[1 : 3 if call.verb == "clone" else 2])):
        return True
    # A named remote's address is not in the text, but a push nearly always signs in.
    return call.verb == "push" and not any("/" in word for word in call.operands[1:2])


def runs_workspace_code(call: Call) -> bool:
    if not all(map(_HARMLESS_VARIABLE.match, call.context.assignments)):
        return True
    if not call.words:
        return False
    if not _SYSTEM_PROGRAM.fullmatch(call.words[0]):
        return True
    if call.program == "sh":
        return call.code is None or call.code.how != "inline"
    if call.program in ("docker", "podman", "systemctl"):
        return has_subcommand(call, _LOADS_FILES)
    if call.program == "git":  # On the host, the backend turns off the workspace's hooks.
        chooses = call.has(*_GIT_CHOOSES_PROGRAM) or (call.verb == "clone" and call.has("-u"))
        return chooses or call.verb not in _GIT_NETWORK
    if call.program in ("awk", "sed"):
        return call.has("-f", "--file")
    if call.program in _BY_SUBCOMMAND:  # A package file has scripts of its own.
        return any("/" in word or word.endswith((".rpm", ".apk")) for word in call.operands)
    if call.program in ("ssh", "scp"):
        return call.has("-F") or any(use.how == "read" for use in call.accesses)
    return call.program not in _SELF_CONTAINED
