"""Copies the files that a call names before it is judged, and has the program read the copies.

So a file cannot change after the yes, and no name or link leads into the login.
"""

import asyncio
import errno
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from approvals.classifier.relays.relay import Relay
from sandbox.base import settings_files
from sandbox.relays import compose_files
from sandbox.relays.channel import Channel, NotRelayed
from sandbox.relays.inside import wire

FILES = "/dev/gatehouse-files"  # Where the second sandbox has them, each under its own path.
MAX_BYTES = 256 << 20
MAX_FILES = 20_000
_STDIN = ("-", "/dev/stdin")
_COMPOSE = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_COMPOSE_VALUES = r"-[fp]|--(file|project-(name|directory)|env-file|profile|progress|ansi|parallel)"
#: Compose's verbs that only look, or whose very purpose is the caller's live files.
_COMPOSE_LIVE = ("ps", "ls", "images", "top", "port", "logs", "config", "cp", "export", "watch")
_COMPOSE_BUILDING = ("up", "build", "create", "run", "scale", "publish")
MAX_COMPOSE_FILES = 100
#: These programs read a file for any argument of this form, listed or not.
_ANYWHERE = {"aws": r"(?:^|=)fileb?://", "az": r"(?:^|=)@", "crontab": r"^(?=[^-]|-$)"}
#: What follows a path within one word: another, as in `--set-file k=a,l=b`, or an asset's label.
_JOINTS = {**dict.fromkeys(("kubectl", "helm"), r"(,(?:[^,=]*=)?)"), "gh": "(#.*)", "glab": "(#.*)"}
_PLAIN_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_KUSTOMIZATION = re.compile(r"kustomization\.ya?ml|Kustomization")
_ABOVE = re.compile(r"""(?<![^\s"'\[,=])\.\.(?:/[^\s"',\]]*)?""")


class Pins:
    def __init__(self, channel: Channel, folder: Path, directory: str) -> None:
        self._channel, self._directory = channel, directory
        self.folder = folder / "files"
        self.stdin: Path | None = None
        self.lacking = False  # If so, the program must not look in the directory later.
        self.alone = False  # If so, the copies take the place of all that the caller can write.
        self._bytes = self._files = self._compose_files = 0
        self._folders: set[str] = set()  # Those that Compose's files name, once copied.
        self._kustomizations: list[Path] = []

    async def arguments(
        self, argv: Sequence[str], named: Iterable[tuple[int, int]], shown_at: str
    ) -> list[str]:
        """`named` gives each path's place among the arguments, and where in that word it begins.

        The program finds the copies beneath `shown_at`. Without that, it gets one as its input.
        """
        program, *args = argv
        starts = dict(named)
        for index, word in enumerate(args if program in _ANYWHERE else ()):
            if (found := re.search(_ANYWHERE[program], word)) and argv[index] != "-u":
                starts[index] = found.end()
        if program == "aws" and "s3" in args and starts:
            last = max(starts)  # A copy's destination is written, and not read.
            if any(word.startswith("s3://") for word in args[:last]) and not starts[last]:
                del starts[last]
        if (verb := _compose_at(argv)) is not None:
            starts = {index: start for index, start in starts.items() if index < verb}
        for index, start in starts.items():
            head, paths = args[index][:start], args[index][start:]
            first, *more = re.split(_JOINTS.get(program, "(\0)"), paths)
            args[index] = head + await self._one(first, shown_at)
            for joint, path in zip(more[::2], more[1::2], strict=True):
                args[index] += joint + await self._one(path, shown_at)
        if verb is not None:
            args[verb:] = await self._compose(args[verb:], shown_at)
        return [program, *args]

    @property
    def has_any(self) -> bool:
        return bool(self._files) or self.alone

    async def text(self, name: str) -> bytes:
        """One of the things that git's helper offers by name."""
        if await self._fetch(name, self.folder / name):
            raise NotRelayed("git is relayed only through its own transport.")
        return await asyncio.to_thread((self.folder / name).read_bytes)

    async def _one(self, path: str, shown_at: str) -> str:
        if path in _STDIN:
            if not self.stdin:
                self.stdin = self.folder.with_name("stdin")
                await self._fetch("", self.stdin)
            return path
        if re.match(r"(https?|oci)://", path) or not path:
            return path
        whole, fault = await self._copy(path)
        if fault == errno.ENOENT and shown_at and _PLAIN_NAME.fullmatch(path):
            self.lacking = True  # It may be a chart's name. If not, the program says so.
            return path
        if fault:
            raise NotRelayed(f"{path[:200]}: {os.strerror(fault)}.")
        if "$" in whole:  # aws would put its own variables there, HOME among them.
            raise NotRelayed(f"{whole[:200]} has a $ in it. Give the file a plainer path.")
        if not shown_at:
            self.stdin = self.folder / whole[1:]
            return "-"
        return shown_at + whole

    async def _copy(self, path: str) -> tuple[str, int]:
        """Its absolute path, and the number of any error."""
        whole = "/" + posixpath.normpath(os.path.join(self._directory, path)).lstrip("/")
        copy = self.folder / whole[1:]
        fault = 0 if copy.is_file() else await self._fetch(path, copy)
        while self._kustomizations:  # An overlay's bases lie outside its folder.
            file = self._kustomizations.pop()
            there = "/" + str(file.parent.relative_to(self.folder))
            for base in _ABOVE.findall(await _text(file)):
                await self._copy(f"{there}/{base}")
        return whole, fault

    async def _compose(self, words: list[str], shown_at: str) -> list[str]:
        """Name Compose's files, which it would otherwise look for after the yes."""
        given: dict[str, list[str]] = {"--file": [], "--env-file": [], "--project-directory": []}
        others, rest = [], list(words)
        while rest and rest[0].startswith("-"):
            word = rest.pop(0)
            name, attached, value = re.sub(r"^(-[fp])=?(?=.)", r"\1=", word).partition("=")
            takes = bool(rest and not attached and re.fullmatch(_COMPOSE_VALUES, name))
            value = rest.pop(0) if takes else value
            if (name := "--file" if name == "-f" else name) in given:
                given[name].append(value)
            else:
                others += [word, *[value] * takes]
        project = next(iter(given["--project-directory"]), "")
        files = given["--file"] or await self._usual_compose_files(project)
        if project and not files:
            raise NotRelayed(f"There is no Compose file in {project[:200]}.")
        if not files:
            self.lacking = True
            return words
        project = os.path.join(self._directory, project or os.path.dirname(files[0]))
        pinned = ["--project-directory", posixpath.normpath(project)]
        for file in files:
            pinned += ["--file", await self._one(file, shown_at)]
        usual = os.path.join(project, ".env")
        for file in given["--env-file"] or [usual] * (not (await self._copy(usual))[1]):
            pinned += ["--env-file", await self._one(file, shown_at)]
        verb, *more = rest or ["ls"]
        watching = verb == "up" and {"-w", "--watch"} & set(more)
        if verb not in _COMPOSE_LIVE and not watching:
            self.alone = True
            for needed in map(posixpath.normpath, (self._directory, project)):
                (self.folder / needed.lstrip("/")).mkdir(parents=True, exist_ok=True)
            building = verb in _COMPOSE_BUILDING and (verb == "run" or "--no-build" not in more)
            whole = compose_files.Included(files, project, given["--env-file"])
            await self._project(whole, self._directory, {}, building=building)
        return [*pinned, *["--env-file", os.devnull] * ("--env-file" not in pinned), *others, *rest]

    async def _project(
        self, part: compose_files.Included, start: str, env: dict[str, str], *, building: bool
    ) -> None:
        """Copy what its files name in turn. Its own paths begin at `start`."""
        directory = os.path.join(start, part.directory or os.path.dirname(part.files[0]))
        texts = [await self._read(start, file) for file in part.env_files or [f"{directory}/.env"]]
        env = compose_files.variables("\n".join(texts)) | env
        waiting, seen = [(os.path.join(start, file), directory) for file in part.files], set()
        for file, base in waiting:
            if (file := posixpath.normpath(file)) in seen:
                continue
            seen.add(file)
            self._compose_files += 1
            if self._compose_files > MAX_COMPOSE_FILES:
                raise NotRelayed(f"It has over {MAX_COMPOSE_FILES} Compose files, or a cycle.")
            text = await self._read(start, file)
            named = await asyncio.to_thread(compose_files.named, text, env)
            for path in dict.fromkeys(named.files + named.builds * building):
                if (path := posixpath.normpath(os.path.join(base, path))) not in self._folders:
                    self._folders.add(path)
                    await self._named_copy(path)
            extended = (os.path.join(base, path) for path in named.extended)
            waiting += [(path, os.path.dirname(path)) for path in extended]
            for included in named.included:
                await self._project(included, base, env, building=building)

    async def _named_copy(self, path: str) -> str:
        """Compose reports a file that is missing, if it needs it."""
        if "\0" in path or len(path) > 4096:
            raise NotRelayed("A Compose file names something that is not a path.")
        whole, fault = await self._copy(path)
        if fault not in (0, errno.ENOENT, errno.ENOTDIR):  # Half a folder would build wrongly.
            raise NotRelayed(
                f"{whole[:200]} could not all be copied: {os.strerror(fault)}. "
                "Name what a build does not need in .dockerignore, or run it with host: true."
            )
        return whole

    async def _read(self, start: str, path: str) -> str:
        if self.stdin and os.path.join(start, path) in (f"{start}/-", "/dev/stdin"):
            return await _text(self.stdin)
        return await _text(self.folder / (await self._named_copy(os.path.join(start, path)))[1:])

    async def _usual_compose_files(self, project: str) -> list[str]:
        start = Path(posixpath.normpath(os.path.join(self._directory, project)))
        if not (await self._copy(f"{start}/.env"))[1]:
            text = await _text(Path(f"{self.folder}{start}/.env"))
            if named := re.search(r"""^COMPOSE_FILE=["']?([^"'\s]+)""", text, re.M):
                return [str(start / name) for name in named[1].split(":")]
        for folder in (start, *start.parents):
            if main := await self._first(folder, _COMPOSE):
                overrides = (name.replace(".y", ".override.y") for name in _COMPOSE)
                return main + await self._first(folder, overrides)
        return []

    async def _first(self, folder: Path, names: Iterable[str]) -> list[str]:
        for name in names:
            if not (await self._copy(str(folder / name)))[1]:
                return [str(folder / name)]
        return []

    async def _fetch(self, path: str, copy: Path) -> int:
        await self._channel.send(wire.WANT, os.fsencode(path))
        kind, rest = await self._channel.receive()
        while kind != wire.END:
            found = re.fullmatch(r"(\d{1,6}) (\d{1,10}) ([^/\0][^\0]*|)", os.fsdecode(rest))
            if kind not in (wire.FILE, wire.FOLDER) or not found or ".." in found[3].split("/"):
                raise NotRelayed("The shim sent something that is not a file.")
            self._count(files=1)
            target = copy / found[3]
            (target if kind == wire.FOLDER else target.parent).mkdir(parents=True, exist_ok=True)
            if kind == wire.FILE:
                kind, rest = await self._write(target, int(found[1]), int(found[2]))
            else:
                kind, rest = await self._channel.receive()
        return rest[0] if rest else 0

    async def _write(self, copy: Path, mode: int, changed: int) -> tuple[bytes, bytes]:
        """Returns the packet that follows its data. A piece is too small to be worth a thread."""
        if _KUSTOMIZATION.fullmatch(copy.name) and not await asyncio.to_thread(copy.exists):
            self._kustomizations.append(copy)
        with os.fdopen(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb", 0) as file:
            while (packet := await self._channel.receive())[0] == wire.DATA:
                self._count(size=len(packet[1]))
                file.write(packet[1])
            os.fchmod(file.fileno(), mode & 0o777 | 0o600)
            os.utime(file.fileno(), (changed, changed))
        return packet

    def _count(self, *, files: int = 0, size: int = 0) -> None:
        self._files, self._bytes = self._files + files, self._bytes + size
        if self._files > MAX_FILES or self._bytes > MAX_BYTES:
            raise NotRelayed(
                f"The files that it names are over {MAX_FILES:,} in number or {MAX_BYTES >> 20} MB "
                "in size, which is too much to copy. Name fewer, or run it with host: true."
            )


async def _text(file: Path) -> str:
    """Nothing unless it is an ordinary file of a modest size."""

    def read() -> str:
        return (settings_files.read(str(file)) or b"").decode(errors="replace")

    return await asyncio.to_thread(read)


def places(relay: Relay, args: Sequence[str]) -> list[tuple[int, int]]:
    """Of the paths that a call reads. A release's name is none, even if a folder shares it."""
    reading = relay.read(args)
    operands = list(reading.operands) if reading else []
    of_release = reading and (relay.program == "helm" or "release" in reading.verb)
    name = operands[:1] if of_release and (operands[1:] or relay.program != "helm") else []
    return [(index, start) for index, start in relay.files(args) if index not in name]


def is_compose(argv: Sequence[str]) -> bool:
    return _compose_at(argv) is not None


def _compose_at(argv: Sequence[str]) -> int | None:
    """Where Compose's own arguments begin, among those after the program."""
    if argv[0] == "docker-compose":
        return 0
    rest = iter(enumerate(argv[1:] if argv[0] == "docker" else (), 1))
    for index, word in rest:
        if re.fullmatch(r"-[cHl]|--(context|host|log-level|tls(ca)?cert|tlskey)", word):
            next(rest, None)
        elif not word.startswith("-"):
            return index if word == "compose" else None
    return None
