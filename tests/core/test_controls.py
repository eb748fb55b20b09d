"""What a terminal would act on does not reach the model, and the text around it does."""

import pytest

from core import controls
from core.config.schema import Config
from sandbox.commands.output import Output

SECRET = "QWZJXKVQWZJXKVQWZJXKVQWZJXKV"


def shown(data, step):
    output = Output(Config(env={"OPENAI_API_KEY": SECRET}))
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    return output.text()


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        ("\x1b[1;31mred\x1b(B\x1b[m é\n", "red é\n"),
        ("\x1b[38:2::1:2:3ma\x1b[?25l\x1b[2K\x1b7b\x07", "ab"),
        ("\x1b]8;;http://a.example\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07.", "link ."),
        ("\x9b31ma\tb\r\n\r\nc\r\n", "a\tb\n\nc\n"),
        ("get 10%\rget 55%\x1b[1Gget 100%\ndone", "get 100%\ndone"),
        ("name,age\rann,3\rbo,4\r", "name,age\nann,3\nbo,4"),
        ("N\bNA\bA _\bx", "NA x"),
        ("a[31m \\033[0m\n  \n", "a[31m \\033[0m\n  \n"),
    ],
)
def test_controls_go_wherever_the_stream_is_cut(printed, read):
    assert {shown(printed.encode(), step) for step in (1, 2, 3, 7, 999)} == {read}
    assert controls.readable(printed, str) == read


@pytest.mark.parametrize("between", ["\x1b[01;31m\x1b[K", "\r", "\x07", "\b", "x\b"])
def test_a_secret_that_a_control_splits_is_still_masked(between):
    text = shown(f"key {SECRET[:14]}{between}{SECRET[14:]} end".encode(), 5)
    assert text.startswith("key ") and text.endswith(" end") and "QWZJ" not in text
