"""git's remote helper for HTTP and SSH, as in gitremote-helpers(7).

git itself stays in the caller's sandbox, with its hooks and settings. What it would have a server
do arrives here, fully resolved, and becomes a relayed `ls-remote`, `fetch` or `push`.
"""

import posix
import sys

from sandbox.relays.inside import shim

MAX_TIPS = 5000  # The newest refs, which tell the server what need not be sent.
AT_ONCE = 1000  # Objects that one call asks for.
_FLAGS = {b"dry-run": b"--dry-run", b"atomic": b"--atomic"}
_VALUES = {
    b"cas": b"--force-with-lease=",
    b"push-option": b"--push-option=",
    b"deepen-since": b"--shallow-since=",
    b"deepen-not": b"--shallow-exclude=",
}
_NOTED = (b"depth", b"deepen-relative", b"object-format", b"verbosity", b"progress", b"followtags")
_EVERYTHING = b"2147483647"


def main() -> None:
    scheme, *words = (shim.encoded(word) for word in sys.argv[1:])
    try:
        # Before any input is read, so that git's own helper can still take over.
        if scheme != b"ssh" and (status := shim.call([b"git", b"has-login", words[-1]])[0]):
            posix._exit(status)
    except shim.InPlace:
        own = posix.environ[b"GATEHOUSE_GIT_CORE"] + b"/git-remote-" + scheme
        posix.execv(own, [own, *words])
    Helper(words[-1]).serve()


class Helper:
    def __init__(self, address: bytes) -> None:
        self._address = address
        self._options: list[bytes] = []
        self._noted: dict[bytes, bytes] = {}
        self._refs: dict[bytes, bytes] = {}  # The server's.

    def serve(self) -> None:
        lines = (line.rstrip(b"\n") for line in sys.stdin.buffer)
        while line := next(lines, b""):
            verb, _, rest = line.partition(b" ")
            if verb == b"capabilities":
                answer = [b"option", b"fetch", b"push", b"object-format", b""]
            elif verb == b"option":
                answer = [self._option(rest)]
            elif verb == b"list":
                answer = [*self._list(for_push=bool(rest)), b""]
            else:
                batch = [rest, *(each.partition(b" ")[2] for each in iter(lines.__next__, b""))]
                answer = [*(self._push if verb == b"push" else self._fetch)(batch), b""]
            sys.stdout.buffer.write(b"\n".join(answer) + b"\n")
            sys.stdout.buffer.flush()

    def _option(self, text: bytes) -> bytes:
        name, _, value = text.partition(b" ")
        if value.startswith(b'"'):
            value = value[1:-1].decode("unicode_escape").encode("latin-1")
        if name in _FLAGS:
            self._options += [_FLAGS[name]] * (value == b"true")
        elif name in _VALUES:
            self._options = [each for each in self._options if value or _VALUES[name] not in each]
            self._options += [_VALUES[name] + value] * bool(value)
        elif name in _NOTED:
            self._noted[name] = value
        else:
            return b"unsupported"
        return b"ok"

    def _list(self, *, for_push: bool) -> "list[bytes]":
        status, listing = _relayed([b"ls-remote", b"--symref", self._address], {})
        if status:
            posix._exit(status)
        refs = self._refs = {}
        for line in listing.splitlines():
            value, _, name = line.partition(b"\t")
            if value.startswith(b"ref: "):
                refs |= {name: b"@" + value[5:]} if name == b"HEAD" else {}
            else:
                refs.setdefault(name, value)
        wide = any(len(value) == 64 and value[:1] != b"@" for value in refs.values())
        return [b":object-format sha256"] * wide + [
            value + b" " + name
            for name, value in refs.items()
            if not (for_push and (name == b"HEAD" or name.endswith(b"^{}")))
        ]

    def _fetch(self, batch: "list[bytes]") -> "list[bytes]":
        wanted = list(dict.fromkeys(each.partition(b" ")[0] for each in batch))
        options, depth = list(self._options), self._noted.get(b"depth", b"0")
        if depth == _EVERYTHING:
            options.append(b"--unshallow")
        elif depth != b"0":
            relative = self._noted.get(b"deepen-relative") == b"true"
            options.append((b"--deepen=" if relative else b"--depth=") + depth)
        newest = (b"--sort=-creatordate", b"--count=%d" % MAX_TIPS)
        tips = _git(b"for-each-ref", *newest, b"--format=%(objectname)")
        for start in range(0, len(wanted), AT_ONCE):
            files, shallow_file = _repository()
            words = [b"git", b"fetch", *options, self._address, *wanted[start : start + AT_ONCE]]
            status, shallow = shim.call(words, stdout=2, files=files | {b"tips": tips})
            if status:
                posix._exit(status)
            if shallow != files[b"shallow"]:
                _replace(shallow_file, shallow)
        return []

    def _push(self, batch: "list[bytes]") -> "list[bytes]":
        """Nobody is asked about a push that is bound to be rejected."""
        targets = {each: each.rpartition(b":")[2] for each in batch}
        behind = {each: b"fetch first" for each in batch if self._is_behind(each, targets[each])}
        if behind and b"--atomic" in self._options:
            behind = dict.fromkeys(batch, b"atomic push failed") | behind
        rest = [each for each in batch if each not in behind]
        rejected = [b"error %b %b" % (targets[each], why) for each, why in behind.items()]
        return rejected + (self._send(rest) if rest else [])

    def _is_behind(self, refspec: bytes, target: bytes) -> bool:
        """git itself rejects the others, for which it has the server's commit."""
        lease = _VALUES[b"cas"] + target + b":"
        if refspec[:1] in b"+:" or any(each.startswith(lease) for each in self._options):
            return False
        theirs = self._refs.get(target)
        return bool(theirs and not _git(b"rev-list", b"--ignore-missing", b"-1", theirs))

    def _send(self, batch: "list[bytes]") -> "list[bytes]":
        """Each source is named by its commit, so that what is pushed is what the card showed."""
        pairs = [each.lstrip(b"+").rpartition(b":") for each in batch]
        sources = [source for source, _, _ in pairs if source]
        named = _git(b"rev-parse", *sources).split() if sources else []
        commits = (each if each.strip(b"0") else b"" for each in named)  # The null id deletes.
        forced = [each.startswith(b"+") for each in batch]
        refspecs = [
            b"+" * (force and not all(forced)) + (source and next(commits)) + b":" + target
            for force, (source, _, target) in zip(forced, pairs, strict=True)
        ]
        words = [b"push", *[b"--force"] * all(forced), *self._options, self._address, *refspecs]
        _, report = _relayed(words, _repository()[0])
        results = {target: b"error " + target + b" not pushed" for _, _, target in pairs}
        for line in report.splitlines():
            flag, *fields = line.split(b"\t")
            if len(fields) == 2:
                target = fields[0].rpartition(b":")[2]
                why = fields[1].partition(b" (")[2].removesuffix(b")")
                outcome = b"error " if flag == b"!" else b"ok "
                results[target] = (outcome + target + b" " + why).rstrip()
        return list(results.values())


def _repository() -> "tuple[dict[bytes, bytes], bytes]":
    """What the gateway needs of it, and where its list of shallow commits is kept."""
    paths = (b"--path-format=absolute", b"--git-path", b"objects", b"--git-path", b"shallow")
    hashes, objects, shallow = _git(b"rev-parse", b"--show-object-format", *paths).splitlines()
    files = {b"objects": hashes + b" " + objects, b"shallow": b"", b"tips": b""}
    if posix.access(shallow, posix.F_OK):
        with open(shallow, "rb") as file:
            files[b"shallow"] = file.read()
    return files, shallow


def _replace(path: bytes, data: bytes) -> None:
    if not data:
        posix.unlink(path)
        return
    with open(path + b".lock", "xb") as file:
        file.write(data)
    posix.rename(path + b".lock", path)


def _relayed(words: "list[bytes]", files: "dict[bytes, bytes]") -> "tuple[int, bytes]":
    with open(posix.memfd_create("output"), "rb") as output:
        status, _ = shim.call([b"git", *words], output.fileno(), files)
        output.seek(0)
        return status, output.read()


def _git(*words: bytes) -> bytes:
    ours, theirs = posix.pipe()
    program = posix.environ[b"GATEHOUSE_GIT"]
    actions = [(posix.POSIX_SPAWN_DUP2, theirs, 1)]
    child = posix.posix_spawn(program, [b"git", *words], posix.environ, file_actions=actions)
    posix.close(theirs)
    with open(ours, "rb") as output:
        printed = output.read()
    if posix.waitpid(child, 0)[1]:
        posix._exit(128)  # It has said why.
    return printed
