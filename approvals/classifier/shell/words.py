"""Reads one word: quoting, escapes, expansions and substitutions."""

import re
from abc import ABC, abstractmethod

from approvals.classifier.shell.syntax import MAX_DEPTH, Deferred, Malformed, Node, TooComplex, Word

_BARE = re.compile(r"""[^ \t\n|&;()<>'"\\$`]+""")
_QUOTED = re.compile(r'[^"\\$`]+')
_BRACKETED = re.compile(r"""[^(){}\[\]<>'"\\$`]+""")
_WILDCARD = re.compile(r"[*?\[{]")
_PARAMETER = re.compile(r"[A-Za-z_](?:\\\n|[A-Za-z0-9_])*|[0-9@*#?$!-]")
_RUNS_ON = re.compile(r"""(?:\\\n|["'\\]|\$["'])++\w""")
_ANSI_STRING = re.compile(r"'((?:[^'\\]|\\.)*+)'", re.S)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.S)
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|x\{([0-9a-fA-F]+)\}?|x([0-9a-fA-F]{1,2})"
    r"|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|c(.)|(.))",
    re.S,
)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_CLOSERS = {"(": ")", "{": "}", "[": "]"}


def unescape(text: str) -> str:
    """Decodes the escapes of `$'...'`, which are also those of `printf` and `echo -e`."""

    def decode(match: re.Match[str]) -> str:
        octal, braced, byte, short, long, control, letter = match.groups()
        if letter:
            return _LETTERS.get(letter, match[0])
        if control:
            return chr(ord(control) & 0x1F)
        if short or long:
            code = int(short or long, 16)
            return chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"
        return chr((int(octal, 8) if octal else int(braced or byte, 16)) & 0xFF)

    return _ESCAPE.sub(decode, text)


class _Draft:
    """A word being read."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.inner: list[Node] = []
        self.sinks: list[Node] = []
        self.dynamic = self.splits = self.pattern = False

    def finish(self) -> str:
        text = "".join(self.pieces)
        if not (self.dynamic or self.pattern):
            return text
        word = Word(text)
        word.dynamic, word.splits, word.pattern = self.dynamic, self.splits, self.pattern
        word.inner, word.sinks = self.inner, self.sinks
        return word


class WordReader(ABC):
    def __init__(self, source: str, depth: int) -> None:
        self.source = source
        self.at = 0
        self.depth = depth
        # Bash reads `!(a|b)` only after `shopt -s extglob`, and inside `[[ ]]`.
        self.extglob = "extglob" in source
        self._rereads_left = 2 * len(source) + 1000

    @abstractmethod
    def substitution(self) -> Node:
        """Reads commands up to and including the closing parenthesis."""

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex(f"it is nested more than {MAX_DEPTH} deep")

    def peek(self) -> str:
        """The next character, past any line continuations; empty at the end."""
        while self.source.startswith("\\\n", self.at):
            self.at += 2
        return self.source[self.at : self.at + 1]

    def word(self, *, regex: bool = False, subscript_at: int = -1) -> str | None:
        """The word that starts here, if any. `regex` is for the right side of `=~`."""
        source, draft = self.source, _Draft()
        if subscript_at >= 0:
            start, self.at = self.at, subscript_at
            self._bracketed(draft, expands_quotes=True)
            draft.pieces.append(re.sub(r"""['"\\]""", "", source[start : self.at]))
            draft.pattern = True
        while char := self.peek():
            start = self.at
            if match := _BARE.match(source, start):
                self.at = match.end()
                draft.pieces.append(match[0])
                draft.pattern = draft.pattern or bool(_WILDCARD.search(match[0]))
            elif char == "'":
                draft.pieces.append(self._single_quoted())
            elif char == '"':
                self.at += 1
                self._double_quoted(draft, '"')
            elif char == "\\":
                draft.pieces.append(source[start + 1 : start + 2] or "\\")
                self.at = min(start + 2, len(source))
            elif char in "$`":
                self._expansion(draft, quoted=False)
            elif char in "<>" and source.startswith("(", start + 1):
                self._process_substitution(draft)
                draft.pieces.append(source[start : self.at])
            elif char == "(" and (regex or (self.extglob and self._follows_wildcard(draft))):
                self._bracketed(draft, expands_quotes=False)
                draft.pieces.append(source[start : self.at])
                draft.pattern = True
            elif char == "|" and regex:
                self.at += 1
                draft.pieces.append(char)
            else:
                break
        return draft.finish() if draft.pieces else None

    def template(self) -> str:
        """The rest of the source, read as the body of an unquoted heredoc."""
        draft = _Draft()
        self._double_quoted(draft, "")
        return draft.finish()

    def arithmetic(self) -> str | None:
        """Reads `((...))`. If it proves to be two subshells, reads nothing and returns None."""
        start, draft = self.at, _Draft()
        self.at += 1
        if self.peek() == "(":
            self._bracketed(draft, expands_quotes=True)
            if self.peek() == ")":
                self.at += 1
                draft.pieces, draft.dynamic = [self.source[start : self.at]], True
                return draft.finish()
        self._rereads_left -= self.at - start
        if self._rereads_left < 0:
            raise TooComplex("its parentheses can be read in too many ways")
        self.at = start
        return None

    def _follows_wildcard(self, draft: _Draft) -> bool:
        return bool(draft.pieces) and self.source[self.at - 1] in "?*+@!"

    def _single_quoted(self) -> str:
        start, end = self.at + 1, self.source.find("'", self.at + 1)
        if end < 0:
            raise Malformed("a single quote is never closed")
        self.at = end + 1
        return self.source[start:end]

    def _double_quoted(self, draft: _Draft, closer: str) -> None:
        source = self.source
        draft.pieces.append("")
        while char := self.peek():
            if match := _QUOTED.match(source, self.at):
                self.at = match.end()
                draft.pieces.append(match[0])
            elif char == closer:
                self.at += 1
                return
            elif char in "$`":
                self._expansion(draft, quoted=True, in_string=bool(closer))
            else:
                following = source[self.at + 1 : self.at + 2]
                escapes = char == "\\" and following != "" and following in "$`\\" + closer
                draft.pieces.append(following if escapes else char)
                self.at += 2 if escapes else 1
        if closer:
            raise Malformed("a double quote is never closed")

    def _expansion(self, draft: _Draft, *, quoted: bool, in_string: bool = False) -> None:
        source, start = self.source, self.at
        if source[start] == "`":
            self._backticks(draft, in_string)
        else:
            self.at += 1
            char = self.peek()
            if char == "(":
                sum_ = self.arithmetic()
                if isinstance(sum_, Word):
                    draft.inner += sum_.inner
                else:
                    self.at += 1
                    draft.inner.append(self.substitution())
            elif char in ("{", "["):
                self._bracketed(draft, expands_quotes=quoted or char == "[")
            elif match := _PARAMETER.match(source, self.at):
                self.at = match.end()
            else:
                self._dollar_string(draft, "" if quoted else char)
                return
        text = source[start : self.at]
        if text[1:].replace("\\\n", "").isidentifier() and _RUNS_ON.match(source, self.at):
            text = f"${{{text[1:]}}}"  # Without its quotes, `"$a"b` would read as `$ab`.
        draft.pieces.append(text)
        draft.dynamic = True
        draft.splits = draft.splits or not quoted

    def _dollar_string(self, draft: _Draft, quote: str) -> None:
        if quote == "'":
            match = _ANSI_STRING.match(self.source, self.at)
            if not match:
                raise Malformed("a single quote is never closed")
            self.at = match.end()
            draft.pieces.append(unescape(match[1]).partition("\0")[0])
        elif quote != '"':
            draft.pieces.append("$")

    def _backticks(self, draft: _Draft, in_string: bool) -> None:
        match = _BACKTICKS.match(self.source, self.at)
        if not match:
            raise Malformed("a backtick is never closed")
        self.at = match.end()
        escaped = r'\\(?:\n|([$`\\"]))' if in_string else r"\\(?:\n|([$`\\]))"
        draft.inner.append(Deferred(re.sub(escaped, r"\1", match[1])))

    def _process_substitution(self, draft: _Draft) -> None:
        reads = self.source[self.at] == "<"
        self.at += 2
        (draft.inner if reads else draft.sinks).append(self.substitution())
        draft.dynamic = True

    def _bracketed(self, draft: _Draft, *, expands_quotes: bool) -> None:
        """Skips to the matching bracket, keeping the substitutions on the way.

        In arithmetic and in `"${x:-...}"`, single quotes pair up but do not stop expansion.
        """
        self.descend()
        source, inside = self.source, _Draft()
        opener, unclosed = source[self.at], 1
        self.at += 1
        while unclosed:
            char = self.peek()
            if not char:
                raise Malformed(f"a `{opener}` is never closed")
            if match := _BRACKETED.match(source, self.at):
                self.at = match.end()
            elif char == "'":
                text = self._single_quoted()
                if expands_quotes and ("$(" in text or "`" in text):
                    inside.inner.append(Deferred(text, is_template=True))
            elif char == '"':
                self.at += 1
                self._double_quoted(inside, '"')
            elif char in "$`":
                quoted = expands_quotes and not source.startswith("$'", self.at)
                self._expansion(inside, quoted=quoted)
            elif char in "<>" and opener == "{" and source.startswith("(", self.at + 1):
                self._process_substitution(inside)
            else:
                self.at += 2 if char == "\\" else 1
                unclosed += (char == opener != "{") - (char == _CLOSERS[opener])
        draft.inner += inside.inner + inside.sinks
        draft.dynamic = draft.dynamic or inside.dynamic or bool(inside.inner)
        self.depth -= 1
