"""Reduces shell text to an outline that tree-sitter-bash is known to read correctly.

Given raw text, that parser can lose a command without a sign: around backslashes, line breaks,
heredocs, backticks and `${...}`. So words are decoded first, and each simple command becomes the
single word `w`. What is left for the grammar is keywords and operators.
"""

import re

from approvals.classifier.shell.grammar import ENDS, Piece, structure
from approvals.classifier.shell.syntax import (
    MAX_PROGRAMS,
    Command,
    Group,
    Malformed,
    Node,
    Redirect,
    TooComplex,
    Unclear,
    Word,
)
from approvals.classifier.shell.tokens import END, REDIRECT, WORD, Tokens

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(?:\[.*\])?\+?=", re.S)
DECLARATIONS = frozenset({"declare", "export", "local", "readonly", "typeset"})

_TAKE_ARRAYS = DECLARATIONS | {"alias", "eval", "let"}
_OPENERS = {"(": ")", "{": "}", "if": "fi", "case": "esac", "for": "done", "while": "done"}
_LOOP_BRACE = "} as done"  # Awaited after `for x in a; {`.
_CLOSERS = frozenset(_OPENERS.values())
_CONTINUES = _CLOSERS | {"then", "elif", "else", "do", "in"}
_KEYWORDS = _CONTINUES | {*_OPENERS, "until", "select"}
_SPECIAL_FIRST = _KEYWORDS | _TAKE_ARRAYS | {"function", "coproc", "time"}
#: Half of all commands hold nothing that the shell reads as syntax.
_ONLY_WORDS = re.compile(r"[\w./+-]++(?: [\w./:=@%+,~-]++)*+", re.ASCII)
_SAME = {"until": "while", "select": "for", "|&": "|", ";&": ";;", ";;&": ";;"}
_CLOSES_AT_ONCE = re.compile(r"[ \t]*\)")
_COPROCESS_NAME = re.compile(r"[ \t]+(?:\(|(?:\{|if|while|until|for|case|\[\[)\s)")


def parse(source: str, depth: int = 0) -> list[Node]:
    """The commands in `source`. Raises Malformed or TooComplex."""
    if _ONLY_WORDS.fullmatch(source) and (words := source.split())[0] not in _SPECIAL_FIRST:
        return [Command(source, [], words, [])]
    outliner = _Outliner(source, depth)
    try:
        return outliner.commands(END)
    except Malformed as error:
        if outliner.has_stray_heredoc:  # The fault may lie in what is only its body.
            return [*outliner.seen, Unclear(source)]
        if source.endswith("\\") and not source.endswith("\\\\"):
            # In a script this joins on a line that is not there; after `-c` it is a word.
            return [*parse(source[:-1], depth), Unclear(source)]
        if not depth and outliner.kind != END and "\n" in source.strip():
            line = source.count("\n", 0, outliner.start + 1) + 1
            error.args = (f"{error}, near line {line}",)
        error.before = outliner.seen
        raise


def parse_template(source: str, depth: int = 0) -> list[Node]:
    """The commands that expanding an unquoted heredoc's body would run."""
    word = _Outliner(source, depth).template()
    return list(word.inner) if isinstance(word, Word) else []


class _Outliner(Tokens):
    def __init__(self, source: str, depth: int) -> None:
        super().__init__(source, depth)
        self.seen: list[Node] = []
        self.has_stray_heredoc = False
        self._pieces: list[Piece] = []
        self._awaited: list[str] = []  # The closing keyword of each open compound.

    def substitution(self) -> Node:
        outer = self.heredocs, self.in_substitution, self._pieces, self._awaited
        self.heredocs, self.in_substitution, self._pieces, self._awaited = [], True, [], []
        self.descend()
        body = self.commands(")")
        self.depth -= 1
        if self.heredocs:  # Versions of bash disagree on whether the next lines are commands.
            self.has_stray_heredoc |= self.source.find("\n", self.at) >= 0
            body.append(Unclear(self.source))
        self.heredocs, self.in_substitution, self._pieces, self._awaited = outer
        return Group(body, subshell=True)

    def commands(self, closer: str) -> list[Node]:
        """Each turn of the loop starts where a command or an operator may."""
        self.advance(command=True)
        while self.kind != closer or self._awaited:
            if len(self.seen) > MAX_PROGRAMS or len(self._pieces) > 4 * MAX_PROGRAMS:
                raise TooComplex(f"it starts more than {MAX_PROGRAMS} programs")
            if self.kind == END:
                raise self.unexpected()
            if self.kind in (WORD, REDIRECT) and self.bare not in _KEYWORDS:
                self._command()
            elif self.kind == "(" and (sum_ := self._sum()):
                self._expression(Group([], [sum_]))
            elif self.kind == "\n":
                self._end_command()
                self.advance(command=True)
            else:
                self._symbol(self.bare or self.kind)
        return structure(self._pieces)

    def _add(self, symbol: str, node: Node | None = None) -> Piece:
        self._pieces.append(Piece(symbol, node))
        return self._pieces[-1]

    def _end_command(self) -> None:
        if self._pieces and self._pieces[-1].symbol in ENDS:
            self._add(";")

    def _symbol(self, symbol: str) -> None:
        symbol = _SAME.get(symbol, symbol)
        if symbol == "}" and self._awaited[-1:] == [_LOOP_BRACE]:
            symbol = self._awaited[-1] = "done"
        expected = "esac" if symbol == ";;" else symbol
        if expected in _CLOSERS and self._awaited[-1:] != [expected]:
            raise self.unexpected()
        if symbol in _CONTINUES:
            self._end_command()
        if symbol == ";" and self._pieces and self._pieces[-1].symbol not in ENDS:
            raise self.unexpected()
        if symbol == "esac" and self._pieces[-1].symbol != ";;":
            self._add(";;")
        piece = self._add(symbol)
        if symbol in _OPENERS:
            self.descend()
            self._awaited.append(_OPENERS[symbol])
        if symbol in _CLOSERS:
            self.depth -= 1
            self._awaited.pop()
            piece.node = self._redirected(Group([]))
        elif symbol == "for":
            piece.node = self._loop_header()
        elif symbol == "case":
            self.advance()
            piece.node = Group([], [self._take_word()])
            self._skip_lines()
            if self.bare != "in":
                raise self.unexpected()
            self._pieces += Piece("x"), Piece("in"), Piece("x"), Piece("x)"), Piece(";;")
            self._patterns()
        elif symbol == ";;":
            self._patterns()
        else:
            self.advance(command=True)

    def _skip_lines(self) -> None:
        while self.kind == "\n":
            self.advance()

    def _take_word(self) -> str:
        if self.kind != WORD:
            raise self.unexpected()
        word = self.value
        self.advance()
        return word

    def _sum(self) -> str | None:
        start = self.at = self.start
        sum_ = self.arithmetic()
        if sum_ is None:
            self.at = start + 1
        return sum_

    def _redirected(self, group: Group) -> Group:
        """Moves past a compound's last token, and gives it the redirections that follow."""
        self.advance()
        start = self.start
        while self.kind == REDIRECT:
            group.redirects.append(self.redirect())
        group.text = self.source[start : self.previous_end]
        return group

    def _expression(self, group: Group) -> None:
        self._add("w", self._redirected(group))

    def _loop_header(self) -> Group:
        self.advance()
        header = Group([])
        if self.kind == "(" and (sum_ := self._sum()):
            header.words.append(sum_)
            self.advance()
        else:
            header.variable = self._take_word()
            self._skip_lines()
            if self.bare == "in":
                self.advance()
                while self.kind == WORD:
                    header.words.append(self._take_word())
            else:
                header.words.append(arguments := Word("$@"))
                arguments.dynamic = True
        if self.kind == ";":
            self.advance()
        self._pieces += Piece("x"), Piece(";")
        self._skip_lines()
        if self.bare == "{":
            self._awaited[-1] = _LOOP_BRACE
            self._symbol("do")
        return header

    def _patterns(self) -> None:
        self.advance()
        self._skip_lines()
        if self.bare == "esac":
            return
        if self.kind == "(":
            self.advance()
        patterns = [self._take_word()]
        while self.kind == "|":
            self.advance()
            patterns.append(self._take_word())
        if self.kind != ")":
            raise self.unexpected()
        self._pieces += Piece("x"), Piece("x)"), Piece("w", Group([], patterns)), Piece(";")
        self.advance(command=True)

    def _command(self) -> None:
        start, keyword = self.start, self.bare
        piped = bool(self._pieces) and self._pieces[-1].symbol == "|"
        if keyword == "[[":
            self._expression(self._test())
        elif keyword == "function":
            self.advance()
            name = self._take_word()
            empty = self.kind == "(" and _CLOSES_AT_ONCE.match(self.source, self.at)
            self._function(name, parentheses=bool(empty))
        elif keyword == "]]" or (keyword == "!" and piped):
            raise self.unexpected()
        elif keyword in ("!", "coproc") or (keyword == "time" and not piped):
            self._modifier(keyword, start)
        else:
            self._simple([], start)

    def _modifier(self, keyword: str, start: int) -> None:
        """These change nothing about which programs run, so the outline leaves them out."""
        self.advance(command=True)
        while keyword == "time" and self.bare in ("-p", "--"):
            self.advance(command=True)
        if keyword == "time" and self.bare.startswith("-"):
            self._simple(["time"], start)  # The program of that name, as a POSIX shell would run.
        elif keyword == "coproc" and self.bare.isidentifier() and self.bare not in _KEYWORDS:
            if _COPROCESS_NAME.match(self.source, self.at):
                self.advance(command=True)
        elif self.kind in (";", "\n", END) and keyword != "coproc":
            self._add("w", Group([]))
        elif self.kind not in (WORD, REDIRECT, "(") or self.bare in _CONTINUES:
            raise self.unexpected()

    def _simple(self, words: list[str], start: int) -> None:
        assignments: list[str] = []
        redirects: list[Redirect] = []
        while self.kind in (WORD, REDIRECT):
            if self.kind == REDIRECT:
                redirects.append(self.redirect(command=not words))
                continue
            may_assign = "=" in self.bare and (not words or words[0] in _TAKE_ARRAYS)
            assigns = may_assign and ASSIGNMENT.match(self.bare)
            word = self._assignment() if assigns else self.value
            (assignments if assigns and not words else words).append(word)
            self.advance(command=not words)
        if self.kind == "(" and len(words) == 1 and not (assignments or redirects):
            self._function(words[0], parentheses=True)
            return
        command = Command(self.source[start : self.previous_end], assignments, words, redirects)
        self.seen.append(command)
        self._add("w", command)

    def _function(self, name: str, *, parentheses: bool) -> None:
        if parentheses:
            self.advance()
            if self.kind != ")":
                raise self.unexpected()
            self.advance()
        self._skip_lines()
        if self.kind != "(" and _SAME.get(self.bare, self.bare) not in (*_OPENERS, "[["):
            raise self.unexpected()
        # The grammar allows a function only some bodies, so its name goes before any as a marker.
        self._add("w", Group([], function=name))
        self._add("|")

    def _assignment(self) -> str:
        """The assignment here, with its `(a b c)` if it has one."""
        name = self.value
        if not (self.bare.endswith("=") and self.peek() == "("):
            return name
        self.at += 1
        items: list[str] = []
        self.advance()
        self._skip_lines()
        while self.kind != ")":
            items.append(self._take_word())
            self._skip_lines()
        items.append(self.word() or "")
        array = Word(f"{name}({' '.join(items).strip()})")
        sinks = [node for item in items if isinstance(item, Word) for node in item.sinks]
        array.inner = [*name.inner, *name.sinks, *sinks] if isinstance(name, Word) else sinks
        array.dynamic, array.elements = True, [item for item in items if item]
        return array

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
