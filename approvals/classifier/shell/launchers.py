"""Programs that start other programs: what each of them would start."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, product

from approvals.classifier.shell import keystrokes
from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.expansion import MAX_ALTERNATIVES
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.interpreters import SHELLS, joined
from approvals.classifier.shell.naming import may_vanish
from approvals.classifier.shell.options import like, split, values
from approvals.classifier.shell.split_string import split_string
from approvals.classifier.shell.strangers import shell_arguments
from approvals.classifier.shell.syntax import MAX_READ, Stream, TooComplex, Word


@dataclass(frozen=True, slots=True)
class Launch:
    """Either `words` that are started as they are, or a `script` for a shell."""

    words: Sequence[str] = ()
    script: Stream | None = None
    assignments: Sequence[str] = ()
    directory: str = ""
    remote: bool = False
    separate: bool = False  # The launcher does work of its own, so this is another part.
    typed: bool = False  # Keys for another terminal, which need not be a command at all.


Launches = Iterator[Launch]

#: Run the words after their own options and this many operands.
_PREFIXES = {
    **dict.fromkeys(
        names(
            "builtin busybox caffeinate chronic command daemonize doas eatmydata exec fakeroot "
            "firejail ionice ltrace nice nohup npx nsenter pkexec prlimit proxychains run0 setpriv "
            "setsid sshpass stdbuf strace sudo systemd-inhibit systemd-run time torsocks toybox "
            "unbuffer unshare uvx valgrind wsl xvfb-run k0s k3s microk8s cross-env"
        ),
        0,
    ),
    **dict.fromkeys(names("chroot chrt faketime gosu su-exec taskset timeout"), 1),
}
#: Run the words after this subcommand.
_RUNNERS = {
    **dict.fromkeys(names("conda hatch pdm pipenv pipx pixi poetry rye uv"), ("run",)),
    **dict.fromkeys(names("bundle npm pnpm yarn"), ("exec", "dlx")),
}
AWK_COMMAND = re.compile(r'system *\( *"((?:[^"\\]|\\.)*+)" *\)')
#: Set up an environment, and run the words after `--`.
_AFTER_DASHES = names("aws-vault chamber doppler dotenv dotenvx infisical mise op")
#: Tools that `yarn NAME` and `pnpm NAME` start from a project's packages.
_PROJECT_TOOLS = names("cdk prisma rimraf sequelize sequelize-cli serverless typeorm wrangler")
_INIT_SCRIPT = re.compile(r"/etc/(?:rc\.d/)?init\.d/([^/]+)")
_CLOUD_SHELLS = names("ssh execute-command run-command")
_ANSIBLE_SHELLS = names("shell command raw ansible.builtin.shell ansible.builtin.command")
_GIT_COMMAND_SETTING = re.compile(
    r"(?:alias\.[^=]*=!|core\.(?:pager|editor|sshcommand|fsmonitor)=)(.*)", re.I | re.S
)
#: Options whose value is a command.
COMMAND_OPTIONS = {
    "ag": ("--pager",),
    "man": ("--pager", "--html", "-P", "-H"),
    "rg": ("--pre", "--hostname-bin"),
    "rsync": ("--rsync-path",),
    "script": ("-c", "--command"),
    "sort": ("--compress-program",),
    "tar": ("--to-command", "--use-compress-program", "-I"),
}


def launches(call: Call) -> Launches:
    code = call.code
    runs_script = code and (call.program in SHELLS or _is_shell_script(call))
    if code and runs_script and code.stream.text and "setup" not in code.stream.origins:
        yield Launch(script=code.stream)
    if read := _READERS.get(call.program):
        yield from read(call)
    else:
        yield from _other_remote_shell(call)
    if call.words and (script := _INIT_SCRIPT.fullmatch(call.words[0])):
        yield Launch(["service", script[1], *call.args])
    if call.words and may_vanish(call.words[0]):
        yield Launch(call.args, separate=True)


def _is_shell_script(call: Call) -> bool:
    text = call.code.stream.text if call.code and call.code.arguments is call.words else None
    return text is not None and (text[:2] != "#!" or "sh" in text[:80].partition("\n")[0])


def _behind_assignments(words: Sequence[str], directories: Sequence[str]) -> Launch:
    count = next((n for n, word in enumerate(words) if "=" not in word), len(words))
    return Launch(words[count:], None, words[:count], directories[-1] if directories else "")


def _prefix(call: Call) -> Launches:
    skip = _PREFIXES[call.program]
    options, words = call.leading(skip + 1)
    if call.program == "command" and ("-v" in options or "-V" in options):
        return
    if call.program == "chrt" and words and not words[0].isdigit():
        skip, words = 0, call.leading()[1]
    if call.program == "sudo":
        if options.keys() & {"-e", "--edit", "-l", "--list"}:
            return
        if options.keys() & {"-s", "-i", "--shell", "--login"} and len(words) < 2:
            yield Launch(["sh", "-c", *words] if words else ["sh"])
            return
        yield _behind_assignments(words, values(options, "-D", "--chdir"))
    elif call.program == "cross-env":
        yield _behind_assignments(words, ())
    elif call.program in ("systemd-run", "strace"):
        settings = values(options, "-E", "--setenv", "-p", "--property")
        yield Launch(words, assignments=[each for each in settings if "=" in each])
    elif call.program in ("npx", "uvx") and words:
        yield Launch([like(words[0], re.split(r"(?<=.)[@=]", words[0])[0]), *words[1:]])
    else:
        yield Launch(words[skip:], directory="/" if call.program == "chroot" else "")
    if call.program == "npx":
        yield from _scripts(values(options, "-c", "--call"))


def _scripts(texts: Sequence[str], *, remote: bool = False) -> Launches:
    return (Launch(script=joined([text]), remote=remote) for text in texts if text)


def _runner(call: Call) -> Launches:
    words = call.leading()[1]
    words = words[{"tool": 1, "workspace": 2}.get(call.verb, 0) :]
    if words and words[0] in _RUNNERS[call.program]:
        yield Launch(split(call.program, words[1:], stop_at=1)[1])
    elif call.program in ("yarn", "pnpm") and words and words[0] in _PROJECT_TOOLS:
        yield Launch(words)


def _with_environment(call: Call) -> Launches:
    markers = ("-c", "--command") if call.program == "nix" else ("--",)
    if at := next((at for at, word in enumerate(call.args, 1) if word in markers), 0):
        yield Launch(call.args[at:])


def _by_subcommand(call: Call) -> Launches:
    if call.program == "direnv" and call.verb == "exec":
        yield Launch(call.args[2:])
    elif call.program == "minikube" and call.verb == "kubectl":
        yield Launch([word for word in call.leading()[1] if word != "--"])


def _env(call: Call) -> Launches:
    for end in range(1, min(len(call.args), 64) + 1):
        options, words = split("env", call.args[:end], stop_at=1)
        strings = values(options, "-S", "--split-string")
        if strings and strings[0]:
            # The string's words take its place, and may be options themselves.
            directory = "".join(values(options, "-C", "--chdir")[-1:])
            yield Launch(["env", *split_string(strings[0]), *call.args[end:]], directory=directory)
            return
        if words:
            break
    options, words = call.leading()
    if values(options, "-S", "--split-string"):
        raise TooComplex("`env -S` has an empty string, or comes after too many options")
    if words[:1] == ["-"]:
        words = words[1:]
    yield _behind_assignments(words, values(options, "-C", "--chdir"))


def _switch_user(call: Call) -> Launches:
    commands = call.values("-c", "--command", "--session-command")
    if call.program == "runuser" and "-u" in call.leading()[0]:
        yield Launch(call.leading()[1])
    elif commands:
        yield from _scripts(commands)
    else:
        yield Launch(["sh"])


def _flock(call: Call) -> Launches:
    options, words = call.leading(2)
    yield Launch(words[1:])
    yield from _scripts(values(options, "-c", "--command"))


def _python(call: Call) -> Launches:
    for at, word in enumerate(call.args):
        if call.code is None and re.match(r"-[A-Za-z]*?m", word):
            module = [like(word, word.partition("m")[2]), *call.args[at + 1 :]]
            module = module if module[0] else module[1:]
            if module:
                yield Launch([like(module[0], module[0].partition(".")[0]), *module[1:]])
            return
    script = call.code.arguments if call.code else ()
    if script and re.search(r"(?:^|/)gatehouse(?:/__main__\.py|/cli\.py)?$", script[0]):
        yield Launch(["gatehouse", *script[1:]])


def _filled(words: Sequence[str], marker: str, item: str) -> list[str]:
    """The words with the item in place of the marker."""
    if sum(word.count(marker) for word in words) * len(item) > MAX_READ:
        raise TooComplex("it expands to too much text")
    return [item if word == marker else like(word, word.replace(marker, item)) for word in words]


def _input_items(stream: Stream, *, by_line: bool = False) -> list[str]:
    unknown = Word("{}")
    unknown.dynamic, unknown.output = True, Stream(None, stream.origins)
    pieces = re.split(r"[\0\n]" if by_line else r"[\0\s]", stream.text or "")
    known = [*filter(None, map(str.strip, pieces)), *stream.paths]
    return [like(unknown, item) for item in known] or [unknown]


def _xargs(call: Call) -> Launches:
    options, words = call.leading()
    if markers := values(options, "-I", "-i", "--replace"):
        for item in dict.fromkeys(
            _input_items(call.stdin, by_line=not call.has("-d", "--delimiter"))
        ):
            yield Launch(_filled(words, markers[-1] or "{}", item), separate=True)
    elif words:
        whole = words[-1] == "-c" and call.stdin.text
        items = [whole] if whole else _input_items(call.stdin)
        at = next((n for n, word in enumerate(words) if [word] == options.get("-J")), len(words))
        yield Launch([*words[:at], *items, *words[at + 1 :]], separate=True)


def _parallel(call: Call) -> Launches:
    words = call.leading()[1]
    end = next((at for at, word in enumerate(words) if word.startswith(":::")), len(words))
    items = words[end + 1 :] or _input_items(call.stdin, by_line=True)
    if end:
        template = words[:end] if any("{" in word for word in words[:end]) else [*words[:end], "{}"]
        groups = [[*run] for mark, run in groupby(items, lambda w: w[:3] == ":::") if not mark]
        combined = math.prod(map(len, groups[:16])) <= MAX_ALTERNATIVES and len(groups) <= 16
        # One from each `:::` list at a time, or else each item by itself.
        for chosen in product(*groups) if combined else zip(chain(*groups)):
            item = re.sub(r"""['"`();&|<>\\]""", "_", " ".join(chosen))  # It quotes them.
            yield Launch(script=joined(_filled(template, "{}", like(items[0], item))))
    else:
        yield from _scripts([call.stdin.text] if call.stdin.text else items)


def _find(call: Call) -> Launches:
    find = read_find(call.args)
    found = find.found
    for command in find.commands:
        for path in found if any("{}" in word for word in command) else found[:1]:
            item = path if "{}" in command else _plain(path)
            yield Launch(_filled(command, "{}", item), separate=True)


def _plain(item: str) -> str:
    """Inside a shell's script, a name with spaces or quotes must not read as syntax."""
    return like(item, re.sub(r"""[\s'"`();&|<>\\]""", "_", item))


def _fd(call: Call) -> Launches:
    for at, word in enumerate(call.args):
        if word in ("-x", "-X", "--exec", "--exec-batch"):
            yield Launch([*call.args[at + 1 :], *_input_items(Stream())], separate=True)
            return


def _ssh(call: Call) -> Launches:
    options, words = call.leading(2)
    for setting in values(options, "-o"):
        if match := re.match(r"(?i)(proxy|local|remote)command[ =](.*)", setting):
            yield from _scripts([match[2]], remote=match[1].lower() == "remote")
    if words[1:]:
        yield Launch(script=joined(words[1:]), remote=True)
    elif call.stdin.text != "":
        yield Launch(["sh"], remote=True, separate=True)


def container_command(call: Call) -> list[str]:
    """From the subcommand on, behind `compose` or `container` and their options."""
    words = ["compose", *call.args] if call.program == "docker-compose" else call.leading()[1]
    if words[:1] in (["compose"], ["container"]):
        return split("compose", words[1:], stop_at=1)[1]
    return words


def _container(call: Call) -> Launches:
    words = container_command(call)
    if words[:1] in (["exec"], ["run"]):
        options, words = split("container", words[1:], stop_at=1)
        command = words[2:] if words[1:2] == ["--"] else words[1:]
        yield Launch([*values(options, "--entrypoint"), *command], remote=True, separate=True)


def _after_dashes(call: Call) -> Launches:
    if not {"exec", "run", "debug", "rsh"} & set(call.operands[:3]):
        return
    if "--" in call.args:
        yield Launch(call.args[call.args.index("--") + 1 :], remote=True, separate=True)
    elif call.verb in ("exec", "rsh"):
        yield Launch(call.leading(3)[1][2:], remote=True, separate=True)


def _heroku(call: Call) -> Launches:
    if call.verb in ("run", "run:detached"):
        words = call.leading(2)[1][1:]
        yield from [Launch(words, remote=True)] if words[1:] else _scripts(words, remote=True)


def _cloud_shell(call: Call) -> Launches:
    """A command for a machine that a cloud's own client reaches."""
    if _CLOUD_SHELLS.intersection(call.operands) and "RunPowerShellScript" not in call.args:
        yield from _scripts(call.values("--command", "--scripts", "-c", "-C"), remote=True)
        if "--" in call.args:
            rest = call.args[call.args.index("--") + 1 :]
            words = split("ssh", rest, stop_at=1)[1]
            yield Launch(script=joined(words), remote=True)
            if words[1:]:  # As it was meant, though ssh loses the quotes.
                yield Launch(words, remote=True, separate=True)


def _watch(call: Call) -> Launches:
    options, words = call.leading()
    direct = "-x" in options or "--exec" in options
    yield Launch(words) if direct else Launch(script=joined(words))


def _typed(texts: Iterable[Stream]) -> Launches:
    # What a server sent is no less a download for being typed.
    return (Launch(script=text, typed="remote" not in text.origins) for text in texts)


def _screen(call: Call) -> Launches:
    options, words = call.leading()
    if "-X" not in options:
        yield Launch(words, separate=True)
    elif "stuff" in words:
        yield from _typed([keystrokes.sent_text(words[words.index("stuff") + 1 :])])
    elif words[:1] != ["title"]:
        yield from _scripts([word.replace("\\n", "\n") for word in words[1:]])


def _tmux(call: Call) -> Launches:
    for verb, *rest in keystrokes.tmux_commands(call):
        if verb.startswith("send"):
            yield from _typed(keystrokes.sent_keys(rest))
        elif re.match(r"new|split|run|respawn", verb):
            words = split("tmux", rest, stop_at=1)[1]
            yield Launch(words, separate=True) if words[1:] else Launch(script=joined(words))


def _other_remote_shell(call: Call) -> Launches:
    words = split("ssh", shell_arguments(call) or (), stop_at=2)[1]
    if words[1:]:
        yield Launch(script=joined(words[1:]), remote=True)


def _scheduler(call: Call) -> Launches:
    text = call.stdin.text or ""
    if call.program == "crontab":
        texts = re.findall(r"(?m)^[ \t]*+(?:@\w+|[0-9*]\S*+(?:[ \t]++\S++){4})[ \t]+(.*)", text)
        yield from _scripts(texts)
    elif call.stdin.text != "":
        yield Launch(["sh"], separate=True)


def _trap(call: Call) -> Launches:
    return _scripts(call.operands[:1] if call.operands[1:] and call.verb != "-" else ())


def _git(call: Call) -> Launches:
    settings = map(_GIT_COMMAND_SETTING.match, call.values("-c"))
    yield from _scripts([match[1] for match in settings if match])
    words = call.leading()[1]
    if words[:2] == ["submodule", "foreach"]:
        yield Launch(script=joined(split("", words[2:], stop_at=1)[1]))
    elif words[:2] == ["bisect", "run"]:
        yield Launch(words[2:], separate=True)
    elif call.verb == "rebase":
        yield from _scripts(call.values("--exec") + values(split("git rebase", words)[0], "-x"))


def _ansible(call: Call) -> Launches:
    if set(call.values("-m", "--module-name")) <= _ANSIBLE_SHELLS:
        yield from _scripts(call.values("-a", "--args"), remote=True)


def _awk(call: Call) -> Launches:
    return _scripts([text.replace('\\"', '"') for text in AWK_COMMAND.findall(call.verb)])


def _command_option(call: Call) -> Launches:
    return _scripts(call.values(*COMMAND_OPTIONS[call.program]))


_READERS: dict[str, Callable[[Call], Launches]] = {
    **dict.fromkeys(_PREFIXES, _prefix),
    **dict.fromkeys(_RUNNERS, _runner),
    **dict.fromkeys(COMMAND_OPTIONS, _command_option),
    **dict.fromkeys(("su", "runuser"), _switch_user),
    **dict.fromkeys(("docker", "podman", "docker-compose"), _container),
    **dict.fromkeys(("kubectl", "lxc", "incus", "multipass"), _after_dashes),
    **dict.fromkeys(names("aws az fly flyctl gcloud vagrant"), _cloud_shell),
    "heroku": _heroku,
    **dict.fromkeys(keystrokes.TYPES, lambda call: _typed(keystrokes.text_after_subcommand(call))),
    **dict.fromkeys(("at", "batch", "crontab"), _scheduler),
    **dict.fromkeys((*_AFTER_DASHES, "nix"), _with_environment),
    **dict.fromkeys(("direnv", "minikube"), _by_subcommand),
    "ansible": _ansible,
    "awk": _awk,
    "env": _env,
    "fd": _fd,
    "find": _find,
    "flock": _flock,
    "git": _git,
    "parallel": _parallel,
    "python": _python,
    "screen": _screen,
    "ssh": _ssh,
    "tmux": _tmux,
    "trap": _trap,
    "watch": _watch,
    "xargs": _xargs,
}
PREFIXES = frozenset(_PREFIXES) | names("env flock su runuser watch xargs")
