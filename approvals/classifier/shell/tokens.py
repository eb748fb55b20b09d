"""Splits shell text into operators and words, and collects heredocs."""

import re

from approvals.classifier.shell.syntax import Deferred, Malformed, Redirect, Word
from approvals.classifier.shell.words import WordReader

END = ""
WORD = "word"
REDIRECT = "redirect"

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*+(?:\#[^\n]*)?+(?:
      (?P<redirect>(?:[0-9]++|\{[A-Za-z_]\w*+\})?
          (?P<operator><<<|<(?:\\\n)*<(?:(?:\\\n)*-)?|>>|[<>]&|<>|>\||[<>](?!\())|&>>?)
    | (?P<control>&&|\|\||\|&|;;&?|;&|[\n;&|()]|\Z)
    | (?P<plain>[^ \t\n|&;()<>'"\\$`*?\[{]++(?=[ \t\n|&;)]|\Z))
    |)""",
    re.X,
)
_SUBSCRIPTED = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+(?=\[)")
_LINE = re.compile(r"[^\n]*")
_CONTINUED_LINE = re.compile(r"(?:[^\n\\]++|\\.?)*+", re.S)


class Tokens(WordReader):
    """One token of look-ahead: `kind` is WORD, REDIRECT, END or the operator itself."""

    def __init__(self, source: str, depth: int) -> None:
        super().__init__(source, depth)
        self.kind = END
        self.value = ""
        self.bare = ""  # The word as written, for telling `if` from `"if"`.
        self.start = self.previous_end = 0
        self.heredocs: list[tuple[Redirect, bool]] = []
        self.in_substitution = False

    def advance(self, *, command: bool = False, regex: bool = False) -> None:
        """Moves to the next token. Where a `command` may start, so may `name[1 + 2]=`."""
        previous_end = self.at
        match = _TOKEN.match(self.source, self.at)
        assert match is not None
        group, self.at = match.lastgroup, match.end()
        start = match.start(group) if group else self.at
        if group is None or (regex and (group == "plain" or match[group] in ("(", "|"))):
            self.at = start
            name = _SUBSCRIPTED.match(self.source, start) if command else None
            value = self.word(regex=regex, subscript_at=name.end() if name else -1)
            self.kind, self.value = WORD, value or ""
            self.bare = self.source[start : self.at].replace("\\\n", "")
        elif group == "plain":
            self.kind = WORD
            self.value = self.bare = match[group]
        elif group == "redirect":
            self.kind, self.bare = REDIRECT, ""
            self.value = (match["operator"] or match[group]).replace("\\\n", "")
        else:
            self.kind = self.value = match[group]
            self.bare = ""
            if self.heredocs and self.kind in ("\n", END):
                for redirect, quoted in self.heredocs:
                    redirect.target = self._heredoc(redirect, quoted)
                self.heredocs = []
        self.start, self.previous_end = start, previous_end

    def unexpected(self) -> Malformed:
        if self.kind == END:
            return Malformed("it ends in the middle of a command")
        found = "a line break" if self.kind == "\n" else f"`{self.value[:40]}`"
        return Malformed(f"{found} is out of place")

    def redirect(self, *, command: bool = False) -> Redirect:
        operator = self.value
        self.advance()
        if self.kind == REDIRECT and operator[-1] == "&" and self.source[self.start].isdigit():
            # In `2>&1>f` the 1 is the target of the first, not the start of the second.
            self.at = self.start
            self.kind, self.value = WORD, self.word() or ""
        if self.kind != WORD:
            raise self.unexpected()
        redirect = Redirect(operator, self.value)
        if operator in ("<<", "<<-"):
            self.heredocs.append((redirect, any(mark in self.bare for mark in "'\"\\")))
        self.advance(command=command)
        return redirect

    def _heredoc(self, redirect: Redirect, quoted: bool) -> str:
        source, marker, lines = self.source, redirect.target, []
        while self.at < len(source):
            match = (_LINE if quoted else _CONTINUED_LINE).match(source, self.at)
            assert match is not None
            line = match[0] if quoted else match[0].replace("\\\n", "")
            self.at = min(match.end() + 1, len(source))
            if line != marker and redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == marker:
                break
            if self.in_substitution and line.startswith(marker) and ")" in line[len(marker) :]:
                self.at = match.end() - (len(line) - len(marker))  # Bash accepts `EOF)`.
                break
            lines.append(line + "\n")
        body = "".join(lines)
        if quoted or not ("$" in body or "`" in body):
            return body
        word = Word(body)
        word.dynamic, word.inner = True, [Deferred(body, is_template=True)]
        return word
