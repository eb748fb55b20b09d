"""Tasks that Session covers on the host, where it otherwise covers one exact command.

The whole line runs outside the sandbox, so every program in it must belong to the task, or be a
filter that opens no file: a file in the workspace may be a link to anything.
"""

import re
from collections.abc import Sequence

from approvals.actions import Site
from approvals.classifier.relays.configured import relays_of
from approvals.classifier.relays.judge import Does, judge
from approvals.classifier.shell.calls import Access, Call, names
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.syntax import Word, is_dynamic
from approvals.classifier.shell.walk import Step
from core.config.relays import NEW_HOME

#: No argument makes one of these write, or start another program.
_LOOKS = names(
    "basename cat cd column cut df dirname du echo false free grep head id ls lsblk nl nproc pwd "
    "readlink realpath sleep stat tail tr true uname uptime wc which whoami"
)
#: These only look, if they have no option but those given.
_LOOKS_WITH = {
    "hostname": names("-f -s -I -i"),
    "jq": names("-r -c -e -S"),
    "rg": names("-n -i -v -c -l -o -w -F -e -g -A -B -C -m -q -S --hidden --no-heading"),
    "sed": names("-n"),
    "sort": names("-n -r -u -h -k -t -V"),
    "uniq": names("-c -d -u"),
}
_FIND_TESTS = names("-name -iname -path -type -maxdepth -mindepth -mtime -size -o ( ) ! -print")
_PRINTS_LINES = re.compile(r"(?:[0-9]+(?:,[0-9$]+)?p;? ?)+")
_SSH_OPTIONS = names("-i -o -p -q -n -T")
_SSH_SETTING = re.compile(
    r"(?i)(?:BatchMode|ConnectTimeout|IdentitiesOnly|LogLevel|ServerAlive\w+)=\w+"
    r"|StrictHostKeyChecking=(?:yes|accept-new)"
)
_PUSH_OPTIONS = names("-u --set-upstream -q --quiet -v --verbose")
_INSTALLERS = names("apt apt-get dnf yum apk")
_INSTALL_OPTIONS = names("-y --yes -q --quiet --no-install-recommends --no-cache")
_PACKAGE = re.compile(r"[a-z0-9](?:[\w.+-]*[\w+])?")  # With a `-` at its end, apt removes it.
_NAME = re.compile(r"\w[\w.@/-]{0,200}")
_PRIVATE = frozenset({"secret", "dotenv", "login", "gateway", "above-gateway", "disk"})
_PRIVATE_NAME = re.compile(r"(?i)\.env\b|\.(?:key|pem|p12|pfx|tfvars|tfstate)$|secret|credential")


def host_task(steps: Sequence[Step], site: Site) -> str:
    """In words. Empty unless the line does one task, and nothing else."""
    tasks = {_task(call, site) for step in steps for call in step.calls} - {""}
    return (tasks.pop() or "") if len(tasks) == 1 else ""


def _task(call: Call, site: Site) -> str | None:
    """Empty for a call that adds nothing to any task, and None for one that rules a task out."""
    if set(call.context.assignments) - {"DEBIAN_FRONTEND=noninteractive"}:
        return None
    if any(r.is_text or (r.is_file and r.target != "/dev/null") for r in call.redirects):
        return None
    if not call.words or "/" in call.words[0] or is_dynamic(call.words[0]):
        return None
    if call.context.remote:
        return "" if _looks(call) or _relay_reads(call, site) else None
    if any(map(is_dynamic, call.args)):
        return None
    if call.program in _INSTALLERS or call.program == "sudo":
        return _installs(call)
    if call.context.launchers or call.program == "cd":
        return None
    if call.program == "ssh":
        return _looks_at_machine(call)
    if call.program == "git":
        return _pushes(call)
    return _reads_folder(call, site) if _looks(call) else None


def _looks(call: Call) -> bool:
    if any(_may_be_private(use, call.context.remote) for use in _files(call)):
        return False
    if call.program in _LOOKS:
        return True
    if any(isinstance(word, Word) and (word.dynamic or word[0] in "*?[") for word in call.args):
        return False  # It might become an option.
    if call.program == "find":
        return _FIND_TESTS.issuperset(read_find(call.args).keywords)
    if call.program not in _LOOKS_WITH or not _LOOKS_WITH[call.program].issuperset(call.options):
        return False
    if call.program == "sed":
        return bool(_PRINTS_LINES.fullmatch(call.verb))
    if call.program == "jq":
        return not re.search(r"(?i)env|import|include", call.verb)
    return not (call.operands and call.program in ("hostname", "uniq"))


def _files(call: Call) -> list[Access]:
    names_no_file = len(call.operands) == (0 if call.has("-e") else 1)
    if call.program == "rg" and names_no_file and call.context.piped and call.stdin.text != "":
        return []  # It reads the pipe, and not the working directory.
    return [use for use in call.accesses if use.word != "/dev/null"]


def _may_be_private(use: Access, remote: bool) -> bool:
    """On another machine, a search or a wildcard may come upon a file that would ask by name."""
    name = use.path.rpartition("/")[2]
    sweeps = remote and (use.recursive or name.endswith("*") or bool(re.search(r"[?\[]", name)))
    reads = use.how != "list" and (sweeps or bool(_PRIVATE_NAME.search(name)))
    return reads or bool(use.zones & _PRIVATE)


def _relay_reads(call: Call, site: Site) -> bool:
    """What would run unasked on this machine is a look on another."""
    relay = relays_of(NEW_HOME).get(call.words[0])
    if relay is None or any(isinstance(word, Word) for word in call.args):
        return False
    return judge(relay, call.args, site, {"foretold": "yes"}).does is Does.READ


def _looks_at_machine(call: Call) -> str | None:
    options, words = call.leading(2)
    plain = _SSH_OPTIONS.issuperset(options) and all(
        map(_SSH_SETTING.fullmatch, options.get("-o", ()))
    )
    if not (plain and words[1:] and _NAME.fullmatch(words[0])):
        return None
    if any(isinstance(word, Word) and word.pattern for word in call.args):
        return None
    port = "".join(f" port {each}" for each in options.get("-p", ()))
    key = "".join(f" with {each}" for each in options.get("-i", ()))
    return f"commands that only look, over ssh on {words[0]}{port}{key}"


def _pushes(call: Call) -> str | None:
    words = [word for word in call.args if word not in _PUSH_OPTIONS]
    if len(words) != 3 or words[0] != "push" or words[2] == "HEAD":
        return None
    return f"pushes of {words[2]} to {words[1]}" if all(map(_NAME.fullmatch, words)) else None


def _installs(call: Call) -> str | None:
    if call.program == "sudo":
        return "" if call.args and call.args[0] in _INSTALLERS else None
    plain = _INSTALL_OPTIONS.issuperset(call.options) and all(
        map(_PACKAGE.fullmatch, call.operands)
    )
    if not plain or call.verb not in ("install", "add", "update"):
        return None
    if call.verb == "update" and call.program in ("dnf", "yum"):  # There it upgrades everything.
        return None
    return "installing system packages" + " with sudo" * bool(call.context.launchers)


def _reads_folder(call: Call, site: Site) -> str | None:
    """A folder of its own inside one that is hidden for the login that lies beside it."""
    paths = {use.path for use in _files(call)}
    if call.program in ("ls", "du") and not paths:
        return None
    if any(name.startswith("--") and name != "--no-heading" for name in call.options):
        return None  # It may name a file, as `--files0-from` does.
    folders = {_folder_of(path, site) for path in paths}
    if None in folders or len(folders) > 1:
        return None
    return f"reading files under {folders.pop()}" if folders else ""


def _folder_of(path: str, site: Site) -> str | None:
    if any(path.startswith(each + "/") for each in site.writable):
        return None
    for hidden in site.hidden:
        name, slash, _ = path.removeprefix(hidden + "/").partition("/")
        in_home = re.fullmatch(rf"{re.escape(site.user_home)}/\.[^/]+", hidden) and path.startswith(
            hidden + "/"
        )
        if in_home and slash and re.fullmatch(r"[\w.-]+", name):
            return f"{hidden}/{name}"
    return None
