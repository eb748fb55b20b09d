"""Which files a call uses, and how.

| How | Meaning |
|---|---|
| list | Looks at names and sizes only |
| use | Reads a key in order to sign in with it |
| read, upload | Reads the contents; sends them elsewhere |
| mention | Names it to a program that is not known here |
| redirect, tee, copy, edit, write | Replaces the contents |
| touch | Creates it, or changes its mode or owner |
| delete, move, link | Removes it; moves it away; makes another name for it |
"""

import re
from collections.abc import Callable, Iterable, Iterator

from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.launchers import PREFIXES
from approvals.classifier.shell.options import like, split

REPLACES = names("redirect tee copy edit write")
CHANGES = REPLACES | names("touch delete move")
READS = names("read upload mention")

Uses = Iterator[tuple[str, str, bool]]  # How, which word, and whether it is recursive.

_OPERANDS = {
    program: how
    for how, programs in {
        "list": "ls stat file du df tree test [ cd pushd readlink realpath wc lsattr getfacl "
        "namei md5sum sha1sum sha256sum sha512sum shasum cksum lsof fuser findmnt",
        "read": "cat tac head tail less more nl od xxd hexdump strings base64 base32 cut paste "
        "uniq diff cmp comm join column fold rev zcat bat source zip 7z sort",
        "use": "ssh-add ssh-keygen ssh-copy-id sftp",
        "tee": "tee sponge",
        "touch": "touch mkdir mkfifo mknod chattr setfacl",
        "write": "truncate shred fallocate sudoedit wipefs blkdiscard mkswap",
        "edit": "vi vim nvim nano emacs ed ex dos2unix unix2dos patch",
        "delete": "rm unlink rmdir trash trash-put",
    }.items()
    for program in programs.split()
}
#: Their arguments are text, or commands that are judged by themselves.
TAKES_NO_FILES = PREFIXES | names(
    ": echo printf true false export declare local readonly typeset unset set alias trap eval "
    "which type whereis man basename dirname read sleep date seq expr tr kill pkill pgrep killall "
    "ssh logger yes exit return gatehouse"
)
_KEY_OPTIONS = re.compile(
    r"-i|--?(?:kubeconfig|identity.*|key.*|private-key|ssh-key.*|cert|.*config)"
)
_GIT_CHANGES = names(
    "add am apply checkout cherry-pick clean commit fetch gc init merge mv pull rebase reset "
    "restore revert rm stash switch"
)
_REMOTE_FILE = re.compile(r"[^/]+:")


def uses(call: Call) -> Uses:
    for redirect in call.redirects:
        if redirect.is_file:
            yield ("redirect" if ">" in redirect.operator else "read"), redirect.target, False
    if read := _READERS.get(call.program):
        yield from read(call)
    elif how := _OPERANDS.get(call.program):
        if call.program == "wipefs" and not call.has("-a", "--all", "-o", "--offset"):
            how = "read"
        recursive = call.program in ("zip", "7z") or call.has("-r", "-R", "--recursive")
        yield from _each(how, call.operands, recursive)
        if call.program == "sort":
            yield from _each("write", call.values("-o", "--output"))
        elif call.program in ("uniq", "xxd") and len(call.operands) == 2:
            yield "write", call.operands[1], False
        elif call.program in ("zip", "7z"):
            yield from _each("write", call.operands[call.program == "7z" :][:1])
    elif call.program not in TAKES_NO_FILES:
        yield from _mentions(call)
    elif call.program in ("time", "strace", "ltrace"):
        yield from _each("write", call.leading()[0].get("-o", ()))
    elif call.program == "sudo" and call.leading()[0].keys() & {"-e", "--edit"}:
        yield from _each("edit", call.operands)


def _each(how: str, words: Iterable[str], recursive: bool = False) -> Uses:
    return ((how, word, recursive) for word in words if word and word != "-")


def _mentions(call: Call) -> Uses:
    previous = ""
    for word in call.args:
        if word[:1] == "-" or "=" in word:
            previous, _, value = word.partition("=")
            word = like(word, value)
        if word and " " not in word and "\n" not in word and "://" not in word:
            if previous in ("-o", "--output", "-out", "--out", "--outfile", "--output-file"):
                yield "write", word, False
            else:
                yield ("use" if _KEY_OPTIONS.fullmatch(previous) else "mention"), word, False
        previous = previous if not word else ""


def _transfer(call: Call) -> Uses:
    program, sources = call.program, list(call.operands)
    if program == "install" and call.has("-d", "--directory"):
        yield from _each("touch", sources)
        return
    folders = [] if program in ("rsync", "scp") else call.values("-t", "--target-directory")
    target = folders[-1] if folders else sources.pop() if len(sources) > 1 else "."
    how = {"mv": "move", "ln": "link"}.get(program, "read")
    if program == "cp" and call.has("-l", "-s", "--link", "--symbolic-link"):
        how = "link"
    if program in ("rsync", "scp"):
        if call.has("-n", "--dry-run") and program == "rsync":
            yield from _each("list", sources)
            return
        if call.has("--remove-source-files", "--remove-sent-files"):
            yield from _each("move", sources, True)
        if _REMOTE_FILE.match(target):
            yield from _each("upload", sources, True)
            return
    recursive = program == "mv" or call.has("-r", "-R", "-a", "--recursive", "--archive")
    yield from _each(how, (word for word in sources if not _REMOTE_FILE.match(word)), recursive)
    yield "copy", target, False
    for source in sources[:64]:  # The target may be a folder, and then the name is kept.
        name = source.rstrip("/").rpartition("/")[2]
        if name[:1] == "." or target in ("/", "/usr", "/var"):
            yield "copy", like(target, f"{target}/{name}"), False
    if program == "rsync" and any(re.match("--del(?!ay)", option) for option in call.options):
        yield "delete", target, True


def _permissions(call: Call) -> Uses:
    mode_given = not call.has("--reference", "-w", "-x", "-r")
    return _each("touch", call.operands[mode_given:], call.has("-R", "--recursive"))


def _filter(call: Call) -> Uses:
    """Programs whose first operand is a pattern or a script, unless an option gave it."""
    scripts = call.values("-f", "--file")
    given = call.program != "jq" and call.has("-e", "--regexp", "--expression", "--source")
    files = call.operands[not (scripts or given) :]
    in_place = {
        "sed": call.has("-i", "--in-place"),
        "yq": call.has("-i", "--inplace"),
        "awk": "inplace" in call.values("-i", "--include"),
    }.get(call.program)
    recursive = call.program in ("rg", "ag") or call.has("-r", "-R", "--recursive")
    yield from _each("read", scripts)
    yield from _each("edit" if in_place else "read", files or ["."] * recursive, recursive)


def _script_editor(call: Call) -> Uses:
    options, files = call.leading()
    return _each("edit", files) if "-i" in options else _each("mention", files)


def _dd(call: Call) -> Uses:
    for word in call.operands:
        if word[:3] in ("if=", "of="):
            yield ("read" if word[0] == "i" else "write"), like(word, word[3:]), False


def _find(call: Call) -> Uses:
    find = read_find(call.args)
    yield from _each("list", find.starts)
    yield from _each("write", find.outputs)
    if "-delete" in find.keywords:
        yield from _each("delete", find.found, True)


def _tar(call: Call) -> Uses:
    old_style = call.args and call.args[0][:1] != "-"
    options, members = split(
        "tar", ["-" + call.args[0], *call.args[1:]] if old_style else call.args
    )
    archives = options.get("-f", []) + options.get("--file", [])
    folder = (options.get("-C", []) + options.get("--directory", []) or ["."])[-1]
    if options.keys() & {"-c", "-r", "-u", "--create", "--append", "--update"}:
        yield from _each("write", archives)
        paths = [word if word[:1] in "/~$" else like(word, f"{folder}/{word}") for word in members]
        yield from _each("move" if "--remove-files" in options else "read", paths, True)
        return
    yield from _each("read", archives)
    if options.keys() & {"-x", "--extract"} and not options.keys() & {"-O", "--to-stdout"}:
        yield "copy", folder, False


def _unzip(call: Call) -> Uses:
    yield from _each("read", call.operands[:1])
    if not call.has("-l", "-t", "-p", "-v", "-c"):
        yield from _each("copy", call.values("-d") or ["."])


def _compress(call: Call) -> Uses:
    keeps = call.has("-c", "--stdout", "-l", "--list", "-t", "--test")
    return _each("read" if keeps else "edit", call.operands)


def downloads(call: Call) -> list[str]:
    """The files that `curl` or `wget` would save."""
    named = call.values(*(("-o", "--output") if call.program == "curl" else _WGET_OUTPUT))
    if named or (call.program == "curl" and not call.has("-O", "--remote-name")):
        return [word for word in named if word != "-"]
    folder = (call.values("-P", "--directory-prefix", "--output-dir") or ["."])[-1]
    return [f"{folder}/{url.partition('?')[0].rpartition('/')[2]}" for url in call.operands]


_WGET_OUTPUT = ("-O", "--output-document")


def _web(call: Call) -> Uses:
    yield from _each("write", downloads(call))
    if call.program == "wget":
        yield from _each("write", call.values("-o"))
        yield from _each("upload", call.values("--post-file", "--body-file"))
        return
    yield from _each("write", call.values("-c", "--cookie-jar", "-D", "--dump-header"))
    yield from _each("upload", call.values("-T", "--upload-file"))
    yield from _each("use", call.values("-K", "--config", "--key", "--unix-socket"))
    yield from _each("read", (url[7:] for url in call.operands if url.startswith("file://")))
    sent = ("-d", "--data", "--data-binary", "--data-urlencode", "--json", "-F", "--form", "-H")
    for value in call.values(*sent):
        if match := re.match(r"(?:[\w-]*=?@|[\w-]+=<)([^;]+)", value):
            yield from _each("upload", [like(value, match[1])])


def _git(call: Call) -> Uses:
    options, words = call.leading()
    folder = (options.get("--work-tree") or options.get("-C") or ["."])[-1]
    yield ("touch" if call.verb in _GIT_CHANGES else "list"), folder, False
    yield from _each("write", call.values("--output"))
    if call.verb in ("clone", "init"):
        target = call.operands[-1]
        yield "touch", (folder if ":" in target or target == call.verb else target), False
    elif call.verb == "config":
        reads = len(call.operands) < 3 and not call.has("--unset", "--unset-all", "--edit")
        if call.has("--global") and not reads:
            yield "touch", "~/.gitconfig", False
        elif call.has("-f", "--file"):
            yield from _each("read" if reads else "edit", call.values("--file") + words[1:3])
    elif call.verb in ("diff", "add", "hash-object"):
        yield from _each("read", call.operands[1:])


def _build(call: Call) -> Uses:
    if call.program == "make" or call.verb in ("install", "ci", "i", "add", "build", "update"):
        yield "touch", (call.values("-C", "--directory") or ["."])[-1], False
    yield from _mentions(call)


def _container(call: Call) -> Uses:
    """What is mounted or copied can be read and changed from inside."""
    for word in call.operands + call.values("--volume", "--mount"):
        source = re.search(r"^[/~$][^:]*(?=:)|(?<=source=)[^,]+|(?<=src=)[^,]+", word)
        if source:
            yield "mention", like(word, source[0]), True
    if call.verb == "cp" and len(call.operands) == 3:
        source_word, target = call.operands[1:]
        yield ("upload", source_word, True) if ":" in target else ("copy", target, False)


_READERS: dict[str, Callable[[Call], Uses]] = {
    **dict.fromkeys(names("cp mv ln install rsync scp"), _transfer),
    **dict.fromkeys(names("chmod chown chgrp"), _permissions),
    **dict.fromkeys(names("grep rg ag sed awk jq yq"), _filter),
    **dict.fromkeys(names("perl ruby"), _script_editor),
    **dict.fromkeys(names("gzip gunzip bzip2 bunzip2 xz unxz"), _compress),
    **dict.fromkeys(names("curl wget"), _web),
    **dict.fromkeys(names("make npm yarn pnpm cargo"), _build),
    **dict.fromkeys(names("docker podman"), _container),
    "dd": _dd,
    "find": _find,
    "git": _git,
    "tar": _tar,
    "unzip": _unzip,
}
KNOWN_PROGRAMS = frozenset(_READERS) | frozenset(_OPERANDS)
