"""GNU `env -S`, whose quoting is not the shell's."""

from approvals.classifier.shell.syntax import Malformed, Word

_ESCAPES = dict(zip("fnrtv#$\"'\\_", "\f\n\r\t\v#$\"'\\ ", strict=True))


def split_string(text: str) -> list[str]:
    words: list[list[str]] = []
    quote, in_word = "", False
    characters = iter(text)
    for char in characters:
        if char == "\\":
            escape = next(characters, "")
            if quote == "'":
                char = escape if escape in ("\\", "'") else char + escape
            elif escape == "c":
                break
            elif escape == "_" and not quote:
                in_word = False
                continue
            else:
                char = _ESCAPES.get(escape, escape)
        elif char in "'\"" and quote in ("", char):
            quote, char = "" if quote else char, ""
        elif not quote and char in " \t\n\r\v\f":
            in_word = False
            continue
        elif char == "#" and not in_word:
            break
        if not in_word:
            words.append([])
            in_word = True
        words[-1].append(char)
    if quote:
        raise Malformed("a quote in the string for `env -S` is never closed")
    return [_marked("".join(word)) for word in words]


def _marked(text: str) -> str:
    if "${" not in text:
        return text
    word = Word(text)
    word.dynamic = True
    return word
