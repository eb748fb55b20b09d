"""Walks a command's tree in order, and lists every program that it would start."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat, takewhile

from approvals.classifier.shell import files, streams
from approvals.classifier.shell.bundles import without_bundle
from approvals.classifier.shell.calls import Access, Call, Context, names
from approvals.classifier.shell.interpreters import code_of, joined
from approvals.classifier.shell.launchers import Launch, launches
from approvals.classifier.shell.outline import DECLARATIONS, parse, parse_template
from approvals.classifier.shell.readings import WORD_COST, Reading, readings
from approvals.classifier.shell.syntax import (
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
from approvals.classifier.shell.variables import Variables, array
from approvals.classifier.zones import UNKNOWN_DIRECTORY, Zones

MAX_DIRECTORIES = 6  # Places that branching `cd`s may have led to.
MAX_DEFINITIONS = 4  # Of one function, the latest that a call is taken to reach.
MAX_CALLS = 5  # Functions followed inside one another. Deeper ones are judged as defined.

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
        self.gave_up = False  # Left some of the variables' values or some calls untried.
        self._zones = zones
        self._context = Context((directory,))
        self._previous: tuple[str, ...] = (UNKNOWN_DIRECTORY,)
        self._variables = Variables(self._charge)
        self._aliases: dict[str, str] = {}
        self._functions: dict[str, list[Group]] = {}
        self._calling: set[str] = set()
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

    def _may_try_more(self) -> bool:
        """Values and calls may use half of each limit, so that they alone block no script."""
        self.gave_up |= self._programs > MAX_PROGRAMS / 2 or self._read > MAX_READ / 2
        return not self.gave_up

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooComplex(f"it is nested more than {MAX_DEPTH} deep")

    def _sequence(self, nodes: Sequence[Node], stdin: Stream) -> Stream:
        return streams.combine([self._node(node, stdin) for node in nodes])

    def _node(self, node: Node, stdin: Stream) -> Stream:
        if self._calling:  # A function's text is read again at each call.
            self._charge(WORD_COST + _length(node))
        if isinstance(node, Command):
            return self._command(node, stdin)
        self._descend()
        surely_runs = isinstance(node, Group) and node.chain  # Its first member does.
        if not surely_runs:
            self._variables.enter_branch()
        if isinstance(node, Pipeline):
            outer, result = self._context, stdin
            for stage in node.stages:
                self._context = outer._replace(piped=True)
                result = self._branch(stage, result)
            self._context = outer
        elif isinstance(node, Group) and node.function:
            result = self._define(node, stdin)
        elif isinstance(node, Group):
            result = self._group(node, stdin)
        elif isinstance(node, Unclear):
            self.unreadable.append(node.text)
            result = Stream()
        else:
            result = self._deferred(node, stdin)
        if not surely_runs:
            self._variables.leave_branch()
        self._depth -= 1
        return result

    def _branch(self, node: Node, stdin: Stream) -> Stream:
        self._variables.enter_branch()
        result = self._node(node, stdin)
        self._variables.leave_branch()
        return result

    def _define(self, function: Group, stdin: Stream) -> Stream:
        """The body is judged here as well as at each call, since not every call can be seen."""
        definitions = self._functions.setdefault(function.function, [])
        if not any(each is function for each in definitions):
            definitions[:] = [function, *definitions[: MAX_DEFINITIONS - 1]]
        outer = self._context
        self._context = outer._replace(function=function.function)
        with self._variables.arguments(None):
            result = self._sequence(function.body, stdin)
        self._context = outer
        return result

    def _invoke(self, words: Sequence[str], stdin: Stream) -> Stream:
        if words[0] in self._calling or len(self._calling) == MAX_CALLS or not self._may_try_more():
            return NOTHING
        outer = self._context
        self._calling.add(words[0])
        self._context = outer._replace(function="")
        with self._variables.arguments(words[1:]):
            bodies = [node for each in self._functions[words[0]] for node in each.body]
            result = self._sequence(bodies, stdin)
        reached = dict.fromkeys((*self._context.directories, *outer.directories))  # It may return.
        self._context = outer._replace(directories=self._few(tuple(reached)))
        self._calling.remove(words[0])
        return Stream(None, result.origins)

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
        if group.variable:
            self._variables.replace(group.variable, self._loop_values(group.words, stdin))
        else:
            self._substitute(group.words, stdin)
        self._subscripts(group.words)
        redirects: list[Redirect] = []
        if group.redirects:
            self.steps.append(step := Step(group.text, (), plain=False))
            ways = self._readings(Command(group.text, [], [], group.redirects), stdin)
            redirects = [redirect for reading in ways for redirect in reading.redirects]
            stdin = streams.combine([self._input(reading.redirects, stdin) for reading in ways])
            self._call((), stdin, redirects, step)
        outer = self._context
        if group.background:
            self._context = outer._replace(background=True)
        results, reached = [], dict.fromkeys(outer.directories if group.branches else ())
        for index, node in enumerate(group.body):
            results.append((self._branch if group.branches and index else self._node)(node, stdin))
            if not group.branches or (group.chain and index == 0):
                reached = {}
            reached.update(dict.fromkeys(self._context.directories))
        if group.body and not group.subshell and tuple(reached) != outer.directories:
            outer = outer._replace(directories=self._few(tuple(reached)))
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
        if plain and command.words and command.words[0] not in _EVALUATES:  # Most commands.
            return self._run(command, Reading(command.words, [], command.redirects), stdin, step)
        first, *others = self._readings(command, stdin)
        if any(not each.words or each.words[0] in _EVALUATES for each in (first, *others)):
            self._subscripts(written)
        before = self._context
        assignments = (word for each in (first, *others) for word in each.assignments)
        self._variables.assign(command, assignments, before.directories[0])
        result = self._run(command, first, stdin, step)
        if not others:
            return result
        results, reached = [result], dict.fromkeys(self._context.directories)
        for reading in takewhile(lambda _: self._may_try_more(), others):
            self._context = before
            self._variables.enter_branch()
            results.append(self._run(command, reading, stdin, self._another(step, step.words)))
            self._variables.leave_branch()
            reached.update(dict.fromkeys(self._context.directories))
        self._context = before._replace(directories=self._few(tuple(reached)))
        return streams.combine(results)

    def _run(self, command: Command, reading: Reading, stdin: Stream, step: Step) -> Stream:
        words, assignments, redirects = reading
        if assignments:
            outer = self._context.assignments
            self._context = self._context._replace(assignments=tuple(assignments))
        stdin = self._input(redirects, stdin)
        result = self._call(words, stdin, redirects, step)
        if words and words[0] in self._functions:
            result = streams.combine([result, self._invoke(words, stdin)])
        if assignments:
            self._context = self._context._replace(assignments=outer)
        return result if step.plain else self._deliver(result, redirects, command.words)

    def _substitute(self, words: Sequence[str], stdin: Stream) -> None:
        for word in words:
            if isinstance(word, Word) and word.inner:
                word.output = self._sequence(word.inner, stdin)
            if isinstance(word, Word) and word.elements:
                self._substitute(word.elements, stdin)
                word.output = array([word, *word.elements]).output

    def _readings(self, command: Command, stdin: Stream) -> list[Reading]:
        targets = [redirect.target for redirect in command.redirects]
        self._substitute((*command.words, *command.assignments, *targets), stdin)
        found = readings(command, self._variables.values, self._charge)
        return [next(found), *takewhile(lambda _: self._may_try_more(), found)]

    def _loop_values(self, words: Sequence[str], stdin: Stream) -> Iterator[str]:
        for word in words:
            for reading in self._readings(Command(word, [], [word], []), stdin):
                yield from reading.words

    def _another(self, step: Step, words: Sequence[str]) -> Step:
        self.steps.append(Step(step.text, words, plain=False))
        return self.steps[-1]

    def _subscripts(self, words: Sequence[str]) -> None:
        for word in words:
            if "[" in word and not is_dynamic(word) and _ACTIVE_SUBSCRIPT.search(word):
                self._node(Deferred(word, is_template=True), NOTHING)

    def _input(self, redirects: Sequence[Redirect], stdin: Stream) -> Stream:
        for redirect in redirects:
            if redirect.is_text:
                stream = joined([redirect.target])
                text = stream.text or ""
                if redirect.operator != "<<<" and is_dynamic(redirect.target):
                    text = re.sub(r"\\([$`\\])", r"\1", text)
                stdin = Stream(text, stream.origins | {"heredoc"})
            elif redirect.operator in ("<", "<>"):
                stdin = self._contents(redirect.target)
        return stdin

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
        if not word or word == "/dev/null":
            return
        path = self._zones.resolve(word, self._context.directories[0])
        before = self._written.get(path, NOTHING)
        if append:
            stream = streams.combine([before, stream])
        elif before is not NOTHING:  # This write may not happen, so what was there still counts.
            stale = Stream(before.text and "\n" + before.text, before.origins - {"crontab"})
            stream = streams.combine([stream, stale])
        self._written[path] = stream

    def _contents(self, word: str) -> Stream:
        if isinstance(word, Word) and word.startswith("<("):
            return Stream(
                word.output.text, word.output.origins | {"substitution"}, word.output.paths
            )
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
        if rest := without_bundle(call):
            results.append(self._guess(call, rest, step))
        if words and (words[0] in self._functions or words[0] in self._aliases):
            results.append(Stream(None, frozenset({"redefined"})))
        return streams.combine(results)

    def _guess(self, call: Call, words: Sequence[str], step: Step) -> Stream:
        self._descend()
        outer = self._context
        self._context = call.context
        self._charge(sum(map(len, words)))
        result = self._call(words, call.stdin, [], self._another(step, words))
        self._context = outer
        self._depth -= 1
        return result

    def _launches(self, call: Call) -> Iterator[Launch]:
        for launch in launches(call):
            if launch.words or launch.script:
                call.wraps |= not launch.remote
                yield launch
        if call.words and (alias := self._aliases.pop(call.words[0], None)):
            yield Launch(script=joined([alias, *call.args]))

    def _accesses(self, call: Call) -> list[Stream]:
        """Fills in the call's accesses, and returns what is known of the files that it reads."""
        read = []
        for how, word, recursive in files.uses(call):
            if isinstance(word, Word) and word[:2] in ("<(", ">("):
                read.append(word.output)
                continue
            here = call.context.directories if word else ()
            for path in dict.fromkeys(map(self._zones.resolve, repeat(word), here)):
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
            if is_dynamic(target) and "$" not in target:  # A variable's value is only a guess.
                there += (UNKNOWN_DIRECTORY,)
            # A `cd` may fail, and that must not be a way into the gateway's files.
            there += tuple(d for d in here if "gateway" in self._zones.of(d) and d not in there)
            there = self._previous if target == "-" else self._few(there)
            self._previous, self._context = here, self._context._replace(directories=there)
        elif call.program == "alias":
            self._aliases.update(word.partition("=")[::2] for word in call.operands)
        elif call.program == "tee":
            for word in call.operands:
                self._remember(word, call.stdin)
        elif call.program in ("curl", "wget"):
            for word in files.downloads(call):
                self._remember(word, Stream(None, frozenset({"remote", "file"})))
        else:
            self._variables.follow(call)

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
            typed=launch.typed,
        )
        if launch.script is not None:
            self._variables.enter_branch()
            known = len(self.unreadable)
            result = self._payload(call, launch.script)
            if launch.typed:  # A shell would reject it too, and anything else takes it as text.
                del self.unreadable[known:]
            self._variables.leave_branch()
        else:
            self._charge(sum(map(len, launch.words)))
            if launch.separate:
                step = self._another(step, launch.words)
            result = self._call(launch.words, call.stdin, [], step)
        if call.program in ("eval", "source", "command", "builtin"):  # These are this same shell.
            outer = outer._replace(directories=self._context.directories)
        self._context = outer
        self._depth -= 1
        return result

    def _payload(self, call: Call, script: Stream) -> Stream:
        text, code = script.text or "", call.code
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
        if not (code and code.arguments):
            return self._sequence(nodes, stdin)
        self._variables.replace("0", [code.arguments[0]])
        with self._variables.arguments(code.arguments[1:] or None):
            return self._sequence(nodes, stdin)

    def _few(self, directories: tuple[str, ...]) -> tuple[str, ...]:
        if len(directories) <= MAX_DIRECTORIES:
            return directories
        by_risk = sorted(directories, key=lambda each: len(self._zones.of(each)))
        return (UNKNOWN_DIRECTORY, *by_risk[1 - MAX_DIRECTORIES :])


def _length(node: Node) -> int:
    """Of its own text, without its members'."""
    words = node.words if isinstance(node, Group) else ()
    return len(words) + sum(map(len, words)) + (0 if isinstance(node, Pipeline) else len(node.text))


@lru_cache(maxsize=64)
def _file(zones: frozenset[str]) -> Stream:
    secret = "secret" in zones or "dotenv" in zones
    origins = {"file", *(["secret"] * secret), *(zones & {"gateway", "blank"})}
    return Stream(None, frozenset(origins))
