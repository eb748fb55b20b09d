"""Walks a command's tree in order, and lists every program that it would start."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from approvals.shell import files, streams
from approvals.shell.calls import Access, Call, Context, names
from approvals.shell.expansion import MAX_EXPANDED, expand
from approvals.shell.interpreters import code_of, joined
from approvals.shell.launchers import Launch, launches
from approvals.shell.options import like
from approvals.shell.outline import ASSIGNMENT, DECLARATIONS, parse, parse_template
from approvals.shell.syntax import (
    MAX_DEPTH,
    MAX_PROGRAMS,
    MAX_READ,
    NOTHING,
    Command,
    Deferred,
    Group,
    Malformed,
    Node,
    Pipeline,
    Redirect,
    Stream,
    TooComplex,
    Unclear,
    Word,
    is_dynamic,
)
from approvals.zones import UNKNOWN_DIRECTORY, Zones

MAX_DIRECTORIES = 6  # Places that branching `cd`s may have led to.

_BASH_FAMILY = names("sh bash dash ash eval")
#: Bash evaluates a subscript in these programs' arguments, even one that was quoted.
_EVALUATES = DECLARATIONS | names("let test [ read unset printf")
_ACTIVE_SUBSCRIPT = re.compile(r"\w\[[^\]\[]*?(?:\$\(|`)")


@dataclass(slots=True)
class Step:
    """One simple command: the program that it names, then each one behind a launcher."""

    text: str
    words: Sequence[str]
    plain: bool
    calls: list[Call] = field(default_factory=list)


class Walk:
    def __init__(self, zones: Zones, directory: str) -> None:
        self.steps: list[Step] = []
        self.unreadable: list[str] = []  # Text that may run, but has no sure reading.
        self._zones = zones
        self._context = Context((directory,))
        self._previous: tuple[str, ...] = (UNKNOWN_DIRECTORY,)
        self._variables: dict[str, list[str]] = {"IFS": [" "]}
        self._aliases: dict[str, str] = {}
        self._functions: set[str] = set()
        self._written: dict[str, Stream] = {}
        self._depth = self._programs = self._read = 0

    def script(self, text: str, stdin: Stream = NOTHING) -> Stream:
        """Raises Malformed or TooComplex; `steps` keeps what was found before that."""
        self._charge(len(text))
        return self._sequence(parse(text, self._depth), stdin)

    def _charge(self, characters: int) -> None:
        self._read += characters
        if self._read > MAX_READ:
            raise TooComplex("it expands to too much text")

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooComplex(f"it is nested more than {MAX_DEPTH} deep")

    def _sequence(self, nodes: Sequence[Node], stdin: Stream) -> Stream:
        return streams.combine([self._node(node, stdin) for node in nodes])

    def _node(self, node: Node, stdin: Stream) -> Stream:
        if isinstance(node, Command):
            return self._command(node, stdin)
        self._descend()
        if isinstance(node, Pipeline):
            outer, result = self._context, stdin
            for stage in node.stages:
                self._context = outer._replace(piped=True)
                result = self._node(stage, result)
            self._context = outer
        elif isinstance(node, Group):
            result = self._group(node, stdin)
        elif isinstance(node, Unclear):
            self.unreadable.append(node.text)
            result = Stream()
        else:
            result = self._deferred(node, stdin)
        self._depth -= 1
        return result

    def _deferred(self, node: Deferred, stdin: Stream) -> Stream:
        self._charge(len(node.text))
        try:
            nodes = (parse_template if node.is_template else parse)(node.text, self._depth)
        except Malformed as error:
            self.unreadable.append(node.text)
            nodes = list(error.before)
        outer = self._context
        result = self._sequence(nodes, stdin)
        self._context = outer
        return result

    def _group(self, group: Group, stdin: Stream) -> Stream:
        words = self._expand(group.words, stdin)
        self._subscripts(group.words)
        if group.variable:
            self._variables[group.variable] = words
        redirects: list[Redirect] = []
        if group.redirects:
            redirects, stdin = self._redirects(group.redirects, stdin)
            self.steps.append(Step(group.text, (), plain=False))
            self._call((), stdin, redirects, self.steps[-1])
        outer = self._context
        if group.function:
            self._functions.add(group.function)
        if group.background or group.function:
            self._context = outer._replace(
                background=group.background or outer.background,
                function=group.function or outer.function,
            )
        results, reached = [], dict.fromkeys(outer.directories if group.branches else ())
        for index, node in enumerate(group.body):
            results.append(self._node(node, stdin))
            if not group.branches or (group.chain and index == 0):
                reached = {}
            reached.update(dict.fromkeys(self._context.directories))
        if group.body and not group.subshell and tuple(reached) != outer.directories:
            outer = outer._replace(directories=_few(tuple(reached)))
        self._context = outer
        return self._deliver(streams.combine(results), redirects, ())

    def _command(self, command: Command, stdin: Stream) -> Stream:
        written = (*command.words, *command.assignments)
        plain = not (
            command.assignments
            or any(isinstance(word, Word) for word in written)
            or any(r.is_file or r.is_text for r in command.redirects)
        )
        step = Step(command.text, command.words, plain)
        self.steps.append(step)
        words = command.words if plain else self._expand(command.words, stdin)
        assignments = self._expand(command.assignments, stdin, fields=False)
        redirects, stdin = self._redirects(command.redirects, stdin)
        if not words or words[0] in _EVALUATES:
            self._subscripts(written)
        if words and words[0] in DECLARATIONS:
            assignments += self._expand(command.words[1:], stdin, fields=False, walk=False)
        if assignments:
            self._assign(assignments)
            outer = self._context.assignments
            self._context = self._context._replace(assignments=tuple(assignments))
        result = self._call(words, stdin, redirects, step)
        if assignments:
            self._context = self._context._replace(assignments=outer)
        return self._deliver(result, redirects, command.words)

    def _expand(
        self, words: Sequence[str], stdin: Stream, *, fields: bool = True, walk: bool = True
    ) -> list[str]:
        expanded: list[str] = []
        for word in words:
            if not isinstance(word, Word):
                expanded.append(word)
                continue
            if walk and word.inner:
                word.output = self._sequence(word.inner, stdin)
            if not fields and (name := ASSIGNMENT.match(word)) and word[name.end() :]:
                value = like(word, word[name.end() :])
                assert isinstance(value, Word)
                made = [like(v, name[0] + v) for v in expand(value, self._variables, fields=False)]
            else:
                made = expand(word, self._variables, fields=fields)
            self._charge(sum(map(len, made)))
            expanded += made
        return expanded

    def _subscripts(self, words: Sequence[str]) -> None:
        for word in words:
            if "[" in word and not is_dynamic(word) and _ACTIVE_SUBSCRIPT.search(word):
                self._node(Deferred(word, is_template=True), NOTHING)

    def _assign(self, assignments: Sequence[str]) -> None:
        assigned: dict[str, list[str]] = {}
        for word in assignments:
            match = ASSIGNMENT.match(word)
            # A value that is only a guess must not hide where the home is.
            if match and not match[1].endswith("HOME") and len(word) <= MAX_EXPANDED:
                assigned.setdefault(match[1], []).append(like(word, word[match.end() :]))
        for name, choices in assigned.items():
            self._variables[name] = [*choices, *self._variables.get(name, ())][:8]

    def _redirects(
        self, written: Sequence[Redirect], stdin: Stream
    ) -> tuple[list[Redirect], Stream]:
        redirects = []
        for redirect in written:
            for target in self._expand([redirect.target], stdin, fields=False)[:16]:
                redirects.append(Redirect(redirect.operator, target))
            if redirect.is_text:
                stream = joined([redirect.target if redirect.operator != "<<<" else target])
                text = stream.text or ""
                if redirect.operator != "<<<" and is_dynamic(redirect.target):
                    text = re.sub(r"\\([$`\\])", r"\1", text)
                stdin = Stream(text, stream.origins | {"heredoc"})
            elif redirect.operator in ("<", "<>"):
                stdin = self._contents(target)
        return redirects, stdin

    def _deliver(self, result: Stream, redirects: list[Redirect], words: Sequence[str]) -> Stream:
        """Sends the output to files and to `>(...)`."""
        for redirect in redirects:
            if redirect.is_file and ">" in redirect.operator:
                self._remember(redirect.target, result, append=">>" in redirect.operator)
        for word in (*words, *(redirect.target for redirect in redirects)):
            if isinstance(word, Word) and word.sinks:
                self._sequence(word.sinks, result)
        return result

    def _remember(self, word: str, stream: Stream, *, append: bool = False) -> None:
        if word and word != "/dev/null":
            path = self._zones.resolve(word, self._context.directories[0])
            before = self._written.get(path, NOTHING) if append else NOTHING
            self._written[path] = streams.combine([before, stream])

    def _contents(self, word: str) -> Stream:
        if isinstance(word, Word) and word.startswith("<("):
            return Stream(word.output.text, word.output.origins | {"substitution"})
        path = self._zones.resolve(word or ".", self._context.directories[0])
        if path.startswith("/dev/tcp/"):
            return Stream(None, frozenset({"remote"}))
        return self._written.get(path) or _file(self._zones.of(path))

    def _call(
        self, words: Sequence[str], stdin: Stream, redirects: list[Redirect], step: Step
    ) -> Stream:
        self._programs += 1
        if self._programs > MAX_PROGRAMS:
            raise TooComplex(f"it starts more than {MAX_PROGRAMS} programs")
        self._charge(len(stdin.text or "") // 32)  # Rules may search it.
        call = Call(words, self._context, stdin, redirects)
        step.calls.append(call)
        call.code = code_of(call, self._contents)
        read = self._accesses(call)
        self._track(call)
        results = [self._launch(call, launch, step) for launch in self._launches(call)]
        if not results or call.program in ("find", "ssh"):
            results.insert(0, streams.output(call, read))
        if words and (words[0] in self._functions or words[0] in self._aliases):
            results.append(Stream(None, frozenset({"redefined"})))
        return streams.combine(results)

    def _launches(self, call: Call) -> Iterator[Launch]:
        yield from (launch for launch in launches(call) if launch.words or launch.script)
        if call.words and (alias := self._aliases.pop(call.words[0], None)):
            yield Launch(script=joined([alias, *call.args]))

    def _accesses(self, call: Call) -> list[Stream]:
        """Fills in the call's accesses, and returns what is known of the files that it reads."""
        read = []
        for how, word, recursive in files.uses(call):
            if isinstance(word, Word) and word[:2] in ("<(", ">("):
                read.append(word.output)
            elif word:
                for path in {self._zones.resolve(word, d): 0 for d in call.context.directories}:
                    self._charge(len(path) // 4 + 40)
                    zones = self._zones.of(path, remote=call.context.remote)
                    call.accesses.append(Access(how, word, path, zones, recursive))
                    if path in self._written:
                        call.known_files.append(self._written[path])
                    if how == "read":
                        read.append(self._written.get(path) or _file(zones))
        return read

    def _track(self, call: Call) -> None:
        """Notes what later commands depend on."""
        if call.program in ("cd", "pushd", "popd"):
            here = self._context.directories
            target = call.verb or ("~" if call.program == "cd" else "-")
            there = tuple({self._zones.resolve(target, d): 0 for d in here})
            if len(call.operands) > 1:  # A variable with several possible values.
                there += tuple(self._zones.resolve(w or ".", here[0]) for w in call.operands[1:8])
            if is_dynamic(target) and "$" not in target:  # A variable's value is only a guess.
                there += (UNKNOWN_DIRECTORY,)
            # A `cd` may fail, and that must not be a way into the gateway's files.
            there += tuple(d for d in here if "gateway" in self._zones.of(d) and d not in there)
            there = self._previous if target == "-" else _few(there)
            self._previous, self._context = here, self._context._replace(directories=there)
        elif call.program == "alias":
            self._aliases.update(word.partition("=")[::2] for word in call.operands)
        elif call.program == "tee":
            for word in call.operands:
                self._remember(word, call.stdin)
        elif call.program in ("curl", "wget"):
            for word in files.downloads(call):
                self._remember(word, Stream(None, frozenset({"remote", "file"})))
        elif call.program == "read" and call.stdin.paths and call.operands:
            self._variables[call.operands[-1]] = list(call.stdin.paths)
        elif call.program == "read":
            for name in call.operands:
                line = Word(f"${name}")
                line.dynamic, line.output = True, Stream(None, call.stdin.origins)
                self._variables[name] = [line, *self._variables.get(name, ())][:8]

    def _launch(self, call: Call, launch: Launch, step: Step) -> Stream:
        self._descend()
        outer = self._context
        directories = (UNKNOWN_DIRECTORY,) if launch.remote else outer.directories
        if launch.directory:
            directories = tuple(self._zones.resolve(launch.directory, d) for d in directories)
        self._context = outer._replace(
            directories=directories,
            launchers=(*outer.launchers, call.program),
            assignments=tuple(launch.assignments),
            remote=outer.remote or launch.remote,
        )
        if launch.script is not None:
            result = self._payload(call, launch.script)
        else:
            self._charge(sum(map(len, launch.words)))
            if launch.separate:
                step = Step(step.text, launch.words, plain=False)
                self.steps.append(step)
            result = self._call(launch.words, call.stdin, [], step)
        if call.program in ("eval", "source", "command", "builtin"):  # These are this same shell.
            outer = outer._replace(directories=self._context.directories)
        self._context = outer
        self._depth -= 1
        return result

    def _payload(self, call: Call, script: Stream) -> Stream:
        text, code = script.text or "", call.code
        if code and code.arguments[1:]:
            arguments = list(code.arguments[1:])
            self._variables.update({str(n): [word] for n, word in enumerate(arguments[:9], 1)})
            self._variables["@"] = self._variables["*"] = [" ".join(arguments)[:MAX_EXPANDED]]
        if code and code.arguments:
            self._variables["0"] = [code.arguments[0]]
        stdin = NOTHING if code and code.how == "stdin" else call.stdin
        self._charge(len(text))
        try:
            nodes = parse(text, self._depth)
        except Malformed as error:
            exact = code and code.how == "inline" and not script.origins
            if exact and call.words[0].rpartition("/")[2] in _BASH_FAMILY:
                raise
            self.unreadable.append(text)
            nodes = list(error.before)
        return self._sequence(nodes, stdin)


def _few(directories: tuple[str, ...]) -> tuple[str, ...]:
    if len(directories) <= MAX_DIRECTORIES:
        return directories
    return (UNKNOWN_DIRECTORY, *directories[1 - MAX_DIRECTORIES :])


def _file(zones: frozenset[str]) -> Stream:
    secret = "secret" in zones or "dotenv" in zones
    origins = {"file", *(["secret"] * secret), *(zones & {"gateway", "blank"})}
    return Stream(None, frozenset(origins))
