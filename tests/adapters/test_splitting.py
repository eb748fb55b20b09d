import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from adapters.splitting import clip, split, units
from core.replies import Block, Button, File, Reply

PIECES = ["word ", "x" * 70, "\n", "\n\n", " ", "😀" * 9, "é", "<&>", "\n```py\n", "\n```\n", "~~~"]
texts = st.lists(st.sampled_from(PIECES), max_size=120).map("".join)
kinds = st.sampled_from(["markdown", "plain", "code"])
limits = st.integers(60, 300)


def escaped_size(part):
    return units(part.text) + 4 * part.text.count("&")


@given(st.lists(st.builds(Block, kinds, texts), max_size=4), limits)
def test_every_part_fits_both_measures(blocks, limit):
    for part in split(Reply(tuple(blocks)), limit, escaped_size):
        assert len(part.text.encode("utf-16-le")) // 2 <= limit
        assert escaped_size(part) <= limit


@given(st.lists(st.builds(Block, st.sampled_from(["plain", "code"]), texts), max_size=4), limits)
def test_code_and_plain_lose_no_character(blocks, limit):
    parts = split(Reply(tuple(blocks)), limit, escaped_size)
    after = [(b.kind, c) for part in parts for b in part.blocks for c in b.text]
    assert after == [(b.kind, c) for b in blocks for c in b.text]


@given(texts, limits)
def test_markdown_keeps_its_words_in_order(text, limit):
    shown = iter("".join(part.text for part in split(Reply.markdown(text), limit)))
    assert all(character in shown for character in "".join(text.split()))


@given(kinds, texts, texts, limits)
def test_earlier_parts_stay_as_the_text_grows(kind, text, more, limit):
    earlier = split(Reply((Block(kind, text),)), limit, escaped_size)[:-1]
    later = split(Reply((Block(kind, text + more),)), limit, escaped_size)
    assert later[: len(earlier)] == earlier


def test_a_cut_that_the_measure_forced_stays():
    text = "word " * 16 + "\n" + "&" * 9
    first, _ = split(Reply.plain(text), 100, escaped_size)
    assert split(Reply.plain(text + "x" * 50), 100, escaped_size)[0] == first


@given(st.text(st.sampled_from("a😀é")), st.integers(0, 20))
def test_clip_keeps_all_that_fits(text, limit):
    kept = clip(text, limit)
    assert text.startswith(kept) and units(kept) <= limit
    assert kept == text or units(text[: len(kept) + 1]) > limit


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("aaaa aaaaaa\n\nbb\ncc dd eeeeee", "aaaa aaaaaa\n\n"),
        ("aaaa aaaaaa bb\ncc dd eeeeee", "aaaa aaaaaa bb\n"),
        ("aaaa aaaaaa bb cc ddeeeeee", "aaaa aaaaaa bb cc "),
        ("a" + "😀" * 20, "a" + "😀" * 9),
    ],
)
def test_the_best_boundary_is_chosen(text, first):
    assert split(Reply.plain(text), 20)[0].text == first


@pytest.mark.parametrize(
    ("lead", "margin"), [("", ""), ("1. a\n", "   "), ("- a\n  - b\n", "    "), ("", "> ")]
)
@pytest.mark.parametrize("mark", ["````", "~~~"])
@pytest.mark.parametrize("limit", range(70, 82))
def test_code_stays_code_across_parts(lead, margin, mark, limit):
    code = [f"  line *{n}*" if n % 7 else "```" for n in range(40)]
    text = lead + "".join(f"{margin}{line}\n" for line in [mark + "py", *code, mark]) + "\nafter"
    parts = split(Reply.markdown(text), limit)
    tokens = [token for part in parts for token in MarkdownIt().parse(part.text)]
    fences = [token for token in tokens if token.type == "fence"]
    assert "".join(fence.content for fence in fences).splitlines() == code
    assert {fence.info for fence in fences} == {"py"}
    assert tokens[-2].content == "after"


def test_a_command_that_fits_one_part_is_not_cut():
    blocks = (Block("plain", "why " * 15), Block("code", "rm -r " * 15))
    assert [part.blocks for part in split(Reply(blocks), 100)] == [blocks[:1], blocks[1:]]


def test_buttons_come_after_all_text_and_the_file():
    buttons, file = (Button("Once", "1"),), File("a.txt", b"a")
    parts = split(Reply(Reply.plain("word " * 50).blocks, buttons, file), 100)
    assert [part.buttons for part in parts] == [(), (), (), buttons]
    assert [part for part in parts if part.file] == [Reply(file=file)]


def test_the_work_grows_with_the_text():
    measured = []
    split(
        Reply.markdown("```\n" + "&" * 200_000),
        2000,
        lambda p: measured.append(p) or escaped_size(p),
    )
    assert sum(len(part.text) for part in measured) < 6 * 200_000
