"""Bash's grammar, by recursive descent. Every character is either read or refused."""

import re
from collections.abc import Callable

from approvals.shell.syntax import Command, Group, Malformed, Node, Pipeline, Redirect, Word
from approvals.shell.tokens import END, REDIRECT, WORD, Tokens

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(?:\[.*\])?\+?=", re.S)
DECLARATIONS = frozenset({"declare", "export", "local", "readonly", "typeset"})

_TAKE_ARRAYS = DECLARATIONS | {"alias", "eval", "let"}
_CLOSING_WORDS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}", "in", "]]"})
_CLOSES_AT_ONCE = re.compile(r"[ \t]*\)")
_CASE_ENDS = (";;", ";&", ";;&")
_CLOSING_OPERATORS = frozenset({END, ")", *_CASE_ENDS})


def parse(source: str, depth: int = 0) -> list[Node]:
    """The commands in `source`. Raises Malformed or TooComplex."""
    parser = _Parser(source, depth)
    nodes: list[Node] = []
    try:
        parser.advance(command=True)
        parser.commands(nodes)
        if parser.kind != END:
            raise parser.unexpected()
    except Malformed as error:
        error.before = nodes
        raise
    return nodes


def parse_template(source: str, depth: int = 0) -> list[Node]:
    """The commands that expanding an unquoted heredoc's body would run."""
    parser = _Parser(source, depth)
    word = parser.template()
    return list(word.inner) if isinstance(word, Word) else []


class _Parser(Tokens):
    def substitution(self) -> Node:
        outer = self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        self.advance(command=True)
        body = self.commands([])
        if self.kind != ")":
            raise self.unexpected()
        if self.heredocs:  # Versions of bash disagree on whether the next lines are commands.
            raise Malformed("a heredoc inside a substitution has no body")
        self.heredocs, self.in_substitution = outer
        return Group(body, subshell=True)

    def commands(self, nodes: list[Node]) -> list[Node]:
        """Adds commands to `nodes`, up to whatever closes the list."""
        self.descend()
        self._skip_lines()
        while self.kind not in _CLOSING_OPERATORS and self.bare not in _CLOSING_WORDS:
            node = self._chain()
            if self.kind == "&":
                node = Group([node], subshell=True, background=True)
            nodes.append(node)
            if self.kind not in (";", "&", "\n"):
                break
            self._next_line()
        self.depth -= 1
        return nodes

    def _skip_lines(self, *, command: bool = True) -> None:
        while self.kind == "\n":
            self.advance(command=command)

    def _next_line(self, *, command: bool = True) -> None:
        self.advance(command=command)
        self._skip_lines(command=command)

    def _at(self, token: str) -> bool:
        return token in (self.bare, self.kind)

    def _expect(self, token: str) -> None:
        if not self._at(token):
            raise self.unexpected()
        self.advance()

    def _take_word(self) -> str:
        if self.kind != WORD:
            raise self.unexpected()
        word = self.value
        self.advance()
        return word

    def _body(self, *closers: str) -> list[Node]:
        """From the keyword here up to, not including, one of `closers`."""
        self.advance(command=True)
        body = self.commands([])
        if not body or not any(map(self._at, closers)):
            raise self.unexpected()
        return body

    def _chain(self) -> Node:
        members = [self._pipeline()]
        while self.kind in ("&&", "||"):
            self._next_line()
            members.append(self._pipeline())
        return members[0] if len(members) == 1 else Group(members, branches=True, chain=True)

    def _pipeline(self) -> Node:
        while self.bare in ("!", "time"):
            timed = self.bare == "time"
            self.advance(command=True)
            if timed and self.bare.startswith("-") and self.bare not in ("-p", "--"):
                # Meant for the program `time`, which is what a POSIX shell would start.
                return self._stages(self._simple(["time"], self.start - len("time ")))
            while timed and self.bare in ("-p", "--"):
                self.advance(command=True)
            if self.kind in (";", "\n", END):
                return Group([])
        return self._stages(self._command())

    def _stages(self, first: Node) -> Node:
        stages = [first]
        while self.kind in ("|", "|&"):
            self._next_line()
            stages.append(self._command())
        return first if len(stages) == 1 else Pipeline(stages)

    def _command(self) -> Node:
        if self.kind == "(" or self.bare in _COMPOUNDS:
            return self._compound()
        if self.bare == "function":
            self.advance()
            name = self._take_word()
            empty = self.kind == "(" and _CLOSES_AT_ONCE.match(self.source, self.at)
            return self._function(name, parentheses=bool(empty))
        if self.bare == "coproc":
            return self._coprocess()
        if self.kind not in (WORD, REDIRECT) or self.bare in _CLOSING_WORDS or self.bare == "!":
            raise self.unexpected()
        return self._simple([], self.start)

    def _simple(self, words: list[str], start: int) -> Node:
        assignments: list[str] = []
        redirects: list[Redirect] = []
        while True:
            if self.kind == WORD:
                may_assign = "=" in self.bare and (not words or words[0] in _TAKE_ARRAYS)
                assigns = may_assign and ASSIGNMENT.match(self.bare)
                word = self._assignment() if assigns else self.value
                (assignments if assigns and not words else words).append(word)
                self.advance(command=not words)
            elif self.kind == REDIRECT:
                redirects.append(self.redirect(command=not words))
            elif self.kind == "(" and len(words) == 1 and not (assignments or redirects):
                return self._function(words[0], parentheses=True)
            else:
                text = self.source[start : self.previous_end]
                return Command(text, assignments, words, redirects)

    def _assignment(self) -> str:
        """The assignment here, with its `(a b c)` if it has one."""
        name = self.value
        if not (self.bare.endswith("=") and self.peek() == "("):
            return name
        self.at += 1
        items: list[str] = []
        self._next_line(command=False)
        while self.kind != ")":
            items.append(self._take_word())
            self._skip_lines(command=False)
        items.append(self.word() or "")
        array = Word(f"{name}({' '.join(items).strip()})")
        expanded = [item for item in (name, *items) if isinstance(item, Word)]
        array.inner = [node for item in expanded for node in (*item.inner, *item.sinks)]
        array.dynamic = True
        return array

    def _function(self, name: str, *, parentheses: bool) -> Node:
        if parentheses:
            self._expect("(")
            self._expect(")")
        self._skip_lines()
        return Group([self._compound()], function=name, branches=True)

    def _coprocess(self) -> Node:
        self.advance(command=True)
        start, words = self.start, []
        if self.kind == WORD and self.bare not in _COMPOUNDS and "=" not in self.bare:
            words.append(self._take_word())
        if self.kind == "(" or self.bare in _COMPOUNDS:
            return Group([self._compound()], words, subshell=True, background=True)
        if not words and self.kind not in (WORD, REDIRECT):
            raise self.unexpected()
        return Group([self._simple(words, start)], subshell=True, background=True)

    def _compound(self) -> Node:
        start = self.start
        read = _Parser._parentheses if self.kind == "(" else _COMPOUNDS.get(self.bare)
        if read is None:
            raise self.unexpected()
        group = read(self)
        self.advance()
        while self.kind == REDIRECT:
            group.redirects.append(self.redirect())
        if group.redirects:
            group.text = self.source[start : self.previous_end]
        return group

    # Each of these stops on its closing token.

    def _sum(self) -> str | None:
        self.at = self.start
        start, sum_ = self.start, self.arithmetic()
        if sum_ is None:
            self.at = start + 1
        return sum_

    def _parentheses(self) -> Group:
        sum_ = self._sum()
        return Group([], [sum_]) if sum_ else Group(self._body(")"), subshell=True)

    def _braces(self) -> Group:
        return Group(self._body("}"))

    def _if(self) -> Group:
        parts: list[Node] = []
        while self.bare in ("if", "elif"):
            parts += Group(self._body("then")), Group(self._body("elif", "else", "fi"))
        if self.bare == "else":
            parts.append(Group(self._body("fi")))
        return Group(parts, branches=True)

    def _while(self) -> Group:
        parts: list[Node] = [Group(self._body("do")), Group(self._body("done"))]
        return Group(parts, branches=True)

    def _for(self) -> Group:
        self.advance()
        loop = Group([], branches=True)
        if self.kind == "(" and (sum_ := self._sum()):
            loop.words.append(sum_)
            self.advance()
        else:
            loop.variable = self._take_word()
            self._skip_lines()
            if self.bare == "in":
                self.advance()
                while self.kind == WORD:
                    loop.words.append(self._take_word())
        if self.kind in (";", "\n"):
            self._next_line()
        if self.bare not in ("do", "{"):
            raise self.unexpected()
        loop.body.append(Group(self._body("done" if self.bare == "do" else "}")))
        return loop

    def _case(self) -> Group:
        self.advance()
        case = Group([], [self._take_word()], branches=True)
        self._skip_lines()
        self._expect("in")
        self._skip_lines(command=False)
        while self.bare != "esac":
            if self.kind == "(":
                self.advance()
            case.words.append(self._take_word())
            while self.kind == "|":
                self.advance()
                case.words.append(self._take_word())
            if self.kind != ")":
                raise self.unexpected()
            self.advance(command=True)
            case.body.append(Group(self.commands([])))
            if self.kind in _CASE_ENDS:
                self._next_line(command=False)
            elif self.bare != "esac":
                raise self.unexpected()
        return case

    def _test(self) -> Group:
        test, unclosed = Group([]), 0
        extglob, self.extglob = self.extglob, True
        self.advance()
        while self.bare != "]]":
            if self.kind == WORD:
                test.words.append(self.value)
            elif self.value not in ("(", ")", "&&", "||", "<", ">", "\n"):
                raise self.unexpected()
            unclosed += (self.kind == "(") - (self.kind == ")")
            if unclosed < 0:
                raise self.unexpected()
            self.advance(regex=self.bare == "=~")
        if unclosed:
            raise self.unexpected()
        self.extglob = extglob
        return test


_COMPOUNDS: dict[str, Callable[[_Parser], Group]] = {
    "{": _Parser._braces,
    "[[": _Parser._test,
    "case": _Parser._case,
    "for": _Parser._for,
    "if": _Parser._if,
    "select": _Parser._for,
    "until": _Parser._while,
    "while": _Parser._while,
}
