import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.visible import visible, visible_line


@pytest.mark.parametrize(
    "escaped",
    r"\x1b \x00 \x7f \x9b \r \x85 \xa0 \xad \u202e \u2066 \u200b \u200d \u2028 \u2003 \u3000 "
    r"\u3164 \u2800 \u034f \ufe0f \ufeff \ud800 \ue000 \U000e0041 \U000e0100".split(),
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
