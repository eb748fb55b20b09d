"""The file tools need a small multiple of a file's size, whatever its lines."""

import re
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.files import edits, matching, read
from agent.files.edits import Edit
from core import textfiles
from core.config.schema import Config
from sandbox.files import finder

SIZE = 300_000
CONFIG = Config()


def patched(data, old, new="other", path="a.txt", **more):
    return edits.apply(Edit(new, old, **more), data, path, True, CONFIG)


WORK = {
    "patch": lambda data, text: patched(data, "word"),
    "loose patch": lambda data, text: patched(data, "word \n"),
    "diff": lambda data, text: edits.diff(text, text.replace("word", "other")),
    "whole diff": lambda data, text: edits.diff("", text),
    "read": lambda data, text: read._page(textfiles.decode(data), 50_000, 10, CONFIG),
    "search": lambda data, text: list(finder.matches(text, re.compile("word"), str)),
}


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("line", ["\n", "ab\n", "ab\r\n"])
@pytest.mark.parametrize("name", WORK)
def test_short_lines_cost_no_more_memory(name, line):
    half = line * (SIZE // 2 // len(line))
    data = f"{half}word{line.lstrip('ab')}{half}".encode()
    text = textfiles.decode(data)
    WORK[name](data, text)  # Whatever is compiled on first use does not count.
    assert peak(lambda: WORK[name](data, text)) < 8 * SIZE


@pytest.mark.slow
def test_many_matches_or_values_cost_no_more_memory():
    data = b"[" + b"{},\n" * (SIZE // 4) + b"1]"
    assert peak(lambda: patched(data, "{}", "[]", "a.json", everywhere=True)) < 8 * SIZE


@given(st.text("ab \r\n", max_size=40), st.text("ab \r\n", min_size=1, max_size=4), st.booleans())
def test_where_blocks_end_changes_no_match(raw, old, loose):
    def spans():
        return list(matching.find(raw, old, " " * loose, whole_lines=False, overlapping=True))

    whole = spans()
    with patch.object(textfiles, "BLOCK_CHARACTERS", 2):
        assert spans() == whole
    for start, end in whole if not loose else ():
        assert re.split("\r\n|\r|\n", raw[start:end]) == re.split("\r\n|\r|\n", old)


@given(*[st.lists(st.sampled_from(["a", "b", "ab", ""]), max_size=12)] * 2)
def test_a_diff_turns_the_old_lines_into_the_new(before, after):
    shown = edits.diff(*("".join(f"{line}\n" for line in each) for each in (before, after)))
    made, at = [], 0
    for line in shown.split("\n") if shown != "No line changes." else ():
        if line.startswith("@@"):
            made += before[at : (at := int(line.split()[2]) - 1)]
            continue
        if line[0] != "+":
            assert before[at] == line[1:]
            at += 1
        made += [line[1:]] * (line[0] != "-")
    assert made + before[at:] == after
