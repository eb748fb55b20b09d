"""Text that is hard on one part or another."""

import json

UNITS = {
    "prose": "The quick brown fox jumps over the lazy dog, and then it rests.\n",
    "one word": "a",
    "short lines": "a\n",
    "Chinese and emoji": "北京大学😀",
    "invisible characters": "a\u200b\u202e\x1b",
    "secrets": "token=abc123 key: x1 Bearer sk-Ab1 ",
    "links": "- [a](https://example.com/a)\n",
    "brackets": "[![<",
    "emphasis": "*a _b ~~c `d ",
    "fences": "```\na\n```\n",
    "tables": "|a|b|\n|-|-|\n",
    "tags": "<think><@U1>&amp;</untrusted>",
}
PLAIN = ("prose", "one word", "short lines", "Chinese and emoji", "invisible characters", "secrets")
MARKUP = ("one word", "short lines", "links", "brackets", "emphasis", "fences", "tables", "tags")


def text(shape, characters):
    return repeated(UNITS[shape], characters)


def repeated(unit, size):
    return unit * (size // len(unit))


def encoded(shape, size):
    return repeated(UNITS[shape].encode(), size)


def documents(size):
    """JSON values of at most `size` bytes, by name."""
    size -= 1000  # For what is put round them.
    yield "one string", json.dumps("a" * size)
    yield "escapes", '"' + repeated(r"\ud83d\\", size) + '"'
    yield "numbers", "[" + repeated("1,", size) + "1]"
    yield "objects", "[" + repeated('{"a":[]},', size) + "1]"


def commands(size):
    """Harmless commands of at most `size` characters, by name."""
    size -= 200
    yield "one word", "echo " + "a" * size
    yield "many words", "echo " + repeated("a ", size)
    yield "many programs", f"true {'a' * (size // 9000 - 6)};" * 9000
    yield "a pipeline", f"true {'a' * (size // 200 - 6)}|" * 200 + "true"
    yield "nesting", "echo " + "$(echo " * 18 + repeated("a ", size) + ")" * 18
    yield "expansions", "echo " + repeated('"$a"${b:-c}\\ ', size)
    yield "a here-document", "cat <<E\n" + repeated("token=abc123 $a\n", size) + "E"
    yield "invisible characters", "echo " + repeated("\u200b", size // 3)
