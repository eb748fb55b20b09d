import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.visible import visible, visible_line


@pytest.mark.parametrize(
    "escaped",
    [
        r"\x1b",
        r"\x00",
        r"\x7f",
        r"\x9b",
        r"\r",
        r"\x85",
        r"\xa0",
        r"\xad",
        r"\u202e",
        r"\u2066",
        r"\u200b",
        r"\u200d",
        r"\u2028",
        r"\u2003",
        r"\u3000",
        r"\u3164",
        r"\u2800",
        r"\u034f",
        r"\ufe0f",
        r"\ufeff",
        r"\ud800",
        r"\ue000",
        r"\U000e0041",
        r"\U000e0100",
    ],
)
def test_a_hidden_character_is_shown_as_its_escape(escaped):
    assert visible(f"a{escaped.encode().decode('unicode_escape')}b") == f"a{escaped}b"


def test_ordinary_text_in_any_script_is_unchanged():
    text = "ls -l\t'a\\b'\nZoë e\u0301 日本語 שלום हिन्दी 🙂"
    assert visible(text) == text


def test_a_line_cannot_start_another():
    assert visible_line("a\nb\tc") == r"a\nb\tc"


@given(st.text(st.characters()))
def test_nothing_hidden_survives_and_a_second_pass_changes_nothing(text):
    shown = visible(text)
    assert not [c for c in shown if unicodedata.category(c)[0] in "CZ" and c not in " \n\t"]
    assert visible(shown) == shown
