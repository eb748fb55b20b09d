import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.schema import Config
from sandbox.commands.output import HEAD, MARGIN, TAIL, Output
from sandbox.commands.script import Script

SECRET = "QWZJXKVQWZJXKVQWZJXKVQWZJXKV"
CONFIG = Config(env={"OPENAI_API_KEY": SECRET})


@pytest.mark.parametrize("filler", [" ", "😀"])
@pytest.mark.parametrize("total", [HEAD + TAIL + 500, 400_000])
def test_no_cut_leaves_part_of_a_secret(filler, total):
    edges = [HEAD, HEAD + MARGIN, 4 * (HEAD + MARGIN)]
    edges += [total - TAIL, total - TAIL - MARGIN, total - 4 * (TAIL + MARGIN)]
    for edge in (edge for edge in edges if 20 < edge < total):
        output = Output(CONFIG)
        output.add(f"{filler * (edge - 14)}{SECRET}{filler * (total - edge - 14)}".encode())
        assert "left out" in output.text() and not re.search("[QWZJXKV]{2}", output.text())


@given(st.lists(st.text(), max_size=8))
def test_short_output_is_whole_however_it_arrives(pieces):
    data = re.sub(r"[\0-\x9f]", " ", "".join(pieces)).encode()
    output = Output(CONFIG)
    for start in range(0, len(data), 3):
        output.add(data[start : start + 3])
    assert output.text() == data.decode()


@given(st.binary(max_size=40), st.sampled_from([b"", b"late", b"\x1e"]), st.integers(1, 50))
def test_reports_are_taken_out_wherever_the_stream_is_cut(body, late, step):
    script = Script()
    mark = b"\x1e" + re.search(r"036(\w+)%s", script.argv("", "bash")[3])[1].encode()
    stream = mark + b"/start\x1e" + body + mark + b"/end\x1e" + late
    pieces = [stream[start : start + step] for start in range(0, len(stream), step)]
    assert b"".join(map(script.strip, [*pieces, b""])) == body + late
    assert script.moved_to == "/end"
