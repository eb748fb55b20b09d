"""Finds the program that a shell or an interpreter is given."""

from collections.abc import Callable, Sequence

from approvals.classifier.shell.calls import Call, Code, names
from approvals.classifier.shell.options import values
from approvals.classifier.shell.syntax import Stream, Word

#: The options that carry a program's text.
_INLINE = {
    "python": ("-c", "-e"),
    "perl": ("-e", "-E"),
    "ruby": ("-e",),
    "node": ("-e", "-p", "-c", "--eval", "--print"),
    "bun": ("-e", "-p", "--eval", "--print"),
    "deno": (),
    "php": ("-r", "-B", "-R", "-E"),
    "lua": ("-e",),
    "rscript": ("-e",),
    "julia": ("-e", "-E", "--eval"),
    "osascript": ("-e",),
    "expect": ("-c",),
}
INTERPRETERS = frozenset(_INLINE)
SHELLS = names("sh source eval")
_STDIN = names("- /dev/stdin /dev/fd/0 /proc/self/fd/0")

Contents = Callable[[str], Stream]


def code_of(call: Call, contents: Contents) -> Code | None:
    """`contents` gives what is known of a file that an earlier part of the command wrote."""
    if call.program == "sh":
        return _shell(call, contents)
    if call.program == "source":
        return _script(call, call.operands, contents) if call.operands else None
    if call.program == "eval":
        return Code("inline", joined(call.args[1:] if call.args[:1] == ["--"] else call.args))
    if call.program in _INLINE:
        return _interpreter(call, contents)
    if call.words and "/" in call.words[0]:
        return Code("file", contents(call.words[0]), call.words)
    return None


def joined(words: Sequence[str]) -> Stream:
    """The words as one text, marked `expanded` if the outer shell fills some of it in."""
    dynamic = [word for word in words if isinstance(word, Word) and word.dynamic]
    origins = frozenset().union(*(word.output.origins | {"expanded"} for word in dynamic))
    return Stream(" ".join(words), origins)


def _shell(call: Call, contents: Contents) -> Code | None:
    letters, at, args = "", 0, call.args
    while at < len(args) and len(args[at]) > 1 and args[at][0] in "-+":
        word = args[at]
        at += 1
        if word == "--":
            break
        if word in ("--version", "--help"):
            return None
        if word.startswith("--command="):
            return Code("inline", Stream(word.partition("=")[2]))
        if word.startswith("--"):
            at += word in ("--rcfile", "--init-file")
            letters += "c" * (word == "--command")
        else:
            at += word.count("o") + word.count("O")
            letters = letters + word[1:] if word[0] == "-" else letters.replace("n", "")
    rest = args[at:]
    if "c" in letters:
        return Code("inline", joined(rest[:1]), rest[1:])
    if "n" in letters and "i" not in letters:
        return None
    return _script(call, ["-", *rest] if "s" in letters else rest, contents)


def _interpreter(call: Call, contents: Contents) -> Code | None:
    if call.program == "deno":
        if call.verb == "eval":
            return Code("inline", joined(call.operands[1:]))
        return _script(call, call.operands[1:], contents) if call.verb == "run" else None
    options, rest = call.leading()
    if call.program == "python":  # Whichever of -m and -c comes first ends Python's own options.
        first = next((name for name in options if name in ("-m", "-c")), "")
        if first == "-m":
            return None
    if inline := values(options, *_INLINE[call.program]):
        return Code("inline", joined([*inline, *([] if all(inline) else rest[:1])]))
    return _script(call, rest, contents)


def _script(call: Call, words: Sequence[str], contents: Contents) -> Code:
    if not words or words[0] in _STDIN:
        return Code("stdin", call.stdin, words)
    script = words[0]
    if isinstance(script, Word) and script.startswith("<("):
        return Code("substitution", script.output, words)
    return Code("file", contents(script), words)
