"""Tells from its words whether a program that is not known here acts on other machines."""

import re
from collections.abc import Sequence
from itertools import pairwise

from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.interpreters import INTERPRETERS, SHELLS

#: Their operands are text, files or a project's own tasks, or other rules know their verbs.
_KNOWN = (
    INTERPRETERS
    | SHELLS
    | names(
        "ag alias apk apropos apt apt-cache apt-get aptitude awk aws az basename bat brew bundle "
        "cargo cat cd chgrp chmod chown code command composer conda cp cut diff dirname dnf docker "
        "docker-compose dpkg du echo emacs env export fd file find firewall-cmd fzf gcloud gem "
        "getent gh git glab go gradle grep groupadd hash hatch head helm help hg history id info "
        "jest jq just killall kubectl less ln locate logger ls lsof mail mailx make man mise mkdir "
        "more mv nano nice nix nohup nox npm npx nvim pacman pdm pgrep pidof pip pipenv pipx pixi "
        "pkill pnpm podman poetry printf ps pushd pytest rake rc-service read readlink realpath rg "
        "rm rmdir rpm rsync scp screen sed sendmail service sftp snap sort ssh ssh-copy-id "
        "ssh-keygen ssh-keyscan sshpass stat sudo svn tail tar task tee terraform test time "
        "timeout tldr tmux touch tox tree turbo type ufw unzip useradd usermod uv uvx vagrant vi "
        "vim vitest watch wc whatis whereis which xargs yarn yq yum zip zypper [ "
        "curl http https wget xh"
    )
)
#: Named like a cluster's client, but they control this machine.
_LOCAL_CONTROLS = re.compile(
    r"(?:sys|system|journal|login|launch|hostname|timedate|locale|resolve|network|machine|boot"
    r"|bus|coredump|home|userdb|oom|portable|udisks|bluetooth|brightness|player|pa|wp|hypr|key"
    r"|numa|smart|sim|device|audit|apache2?|httpd|pg_|supervisor|powerprofiles|br|iw|net|ubus"
    r"|varnish|sv|s6-sv|run|init|io|fcn|pr|cups|bal|bolt|kern|disk|sp|alsa|wm|evm|ca|v4l2-)ctl"
)
_REMOTE_SHELLS = names(
    "autossh clush cssh dbclient dsh et parallel-scp parallel-ssh pdcp pdsh plink pscp psexec pssh "
    "rcp rexec rlogin rsh salt-ssh sshuttle winrs"
)
_RUNS_ON_MANY = names("ansible-playbook pyinfra salt")
#: Their `server` or `app` is on this machine.
_LOCAL_TOOLS = names("celery django-admin dotnet flask hugo jupyter ng rails")
_ONLY_LOOKS = names("--check --syntax-check --list-hosts --list-tasks --list-tags --help --dry")
_SHELL_VERBS = names("ssh scp sftp rsh rdp")
_LOGIN = re.compile(r"(?:root|admin|ubuntu|debian|ec2-user|core|deploy|pi)@(?!localhost$)[a-z].*")
_FLEET = re.compile(
    r"(?:cluster|node|machine|server|instance|vm|droplet|host|fleet|deployment|nodegroup"
    r"|node-?pool|app|job|alloc|dyno|linode|kustomization|helmrelease)s?"
)
_CHANGES = names(
    "apply bootstrap cordon create delete deploy destroy drain exec install patch poweroff "
    "promote provision reboot rebuild reconcile remove reset resize restart restore rm rollback "
    "rollout run scale shutdown stop suspend sync terminate uninstall update upgrade"
)
_READS = names(
    "analyze check completion config dashboard describe diff docs dmesg events explain gen get "
    "health help history info inspect lint list log logs ls members plan ps render schema show "
    "stats status top tree validate verify version view wait watch whoami"
)
_ALWAYS_REMOTE = names("deploy provision reconcile")
_EVERYDAY = names("create exec install remove rm run update")  # As in `tool create app`.
_NAMES_A_MACHINE = names("--nodes --endpoints --cluster --kubeconfig --inventory --hosts -H")
_LIVE = names("prod production staging --prod --production")
_TAKES_A_NAME = re.compile(r"-[Aap]|--(?:app|name|project|package|module|filter|target)")
_COPIES = names("copy copyto move moveto sync bisync")
_REMOTE_PATH = re.compile(r"[\w.-]{2,}:(?!//).*")


def shell_arguments(call: Call) -> Sequence[str] | None:
    """If it opens a shell on another machine, the arguments that `ssh` would be given."""
    if call.program in _REMOTE_SHELLS:
        return call.args
    if not _is_stranger(call):
        return None
    verbs = _verbs(call)
    if (verb := next((word for word in verbs if word in _SHELL_VERBS), "")) and not (
        _READS.intersection(verbs[: verbs.index(verb) + 2]) or verbs[0] in ("add", "install")
    ):
        rest = call.args[call.args.index(verb) + 1 :]
        return rest if rest or verb == verbs[0] else None
    return call.args if _LOGIN.fullmatch(call.verb) and call.operands[1:] else None


def changes_machines(call: Call) -> bool:
    if call.program in _RUNS_ON_MANY:
        return bool(call.operands) and not call.has(*_ONLY_LOOKS)
    if call.program in _LOCAL_TOOLS or not _is_stranger(call) or not (verbs := _verbs(call)):
        return False
    if verbs[0] in _COPIES and call.operands[2:] and _REMOTE_PATH.fullmatch(call.operands[2]):
        return True
    # The first verb decides: `delete status` deletes, and `get upgrade` reads.
    first = next((word for word in verbs if word in _READS or _is_change(word)), "")
    if first in _READS:
        return False
    if call.program.endswith("ctl"):  # By custom the client of a cluster or a cloud.
        return not _LOCAL_CONTROLS.fullmatch(call.program)
    if first in _ALWAYS_REMOTE and (first == verbs[0] or not _LIVE.isdisjoint(call.args)):
        return True
    valued = {word for option, word in pairwise(call.args) if _TAKES_A_NAME.fullmatch(option)}
    nouns = [word for word in verbs[:2] if _FLEET.fullmatch(word) and word not in valued]
    everyday = first in _EVERYDAY and first == verbs[0] and "cluster" not in nouns
    return bool(first) and (
        (bool(nouns) and not everyday) or any(option in call.options for option in _NAMES_A_MACHINE)
    )


def _is_change(word: str) -> bool:
    return word.partition("-")[0] in _CHANGES


def _is_stranger(call: Call) -> bool:
    """A project's own script is not: it can do no more under one argument than under another."""
    if not call.operands or call.program in _KNOWN or call.wraps or call.is_prose:
        return False
    own_script = "/" in call.words[0] and "bin/" not in call.words[0]
    return not (own_script or "--help" in call.options or call.args[-1] == "-h")


def _verbs(call: Call) -> list[str]:
    """Its leading words, up to the command that it is given to run."""
    args = call.args[: call.args.index("--")] if "--" in call.args else call.args
    return [word for word in args if re.fullmatch(r"[a-z][a-z0-9-]*", word)][:4]
