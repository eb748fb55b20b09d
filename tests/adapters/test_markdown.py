import html
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.markdown import Style, render

STYLE = Style(
    escape=html.escape,
    bold=("<b>", "</b>"),
    italic=("<i>", "</i>"),
    strike=("<s>", "</s>"),
    code=lambda text: f"<c>{html.escape(text)}</c>",
    code_block=lambda text, language: f"<pre l='{language}'>{html.escape(text)}</pre>",
    link=lambda label, url: f"<a h='{html.escape(url)}'>{html.escape(label)}</a>",
    quote=lambda text: f"<q>{text}</q>",
)


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("just words.\nMore", "just words.\nMore"),
        ("**a *b*** ~~c~~ `<d>`", "<b>a <i>b</i></b> <s>c</s> <c>&lt;d&gt;</c>"),
        ("# A **b**\ntext", "<b>A b</b>\n\ntext"),
        ("<b>raw</b>", "&lt;b&gt;raw&lt;/b&gt;"),
        ("pkg/__init__.py and a_b_c", "pkg/__init__.py and a_b_c"),
        ("[a](https://x.example/'b c)", "[a](https://x.example/&#x27;b c)"),
        ("[*a*](https://x.example/a>b)", "<a h='https://x.example/a%3Eb'>a</a>"),
        ("![](http://x.example)", "<a h='http://x.example'>http://x.example</a>"),
        ("[a](tg://user?id=1) [b](javascript:c)", "[a](tg://user?id=1) [b](javascript:c)"),
        ("[1]: https://x.example", "[1]: https://x.example"),
        ("- a\n  - b\n- c\n\n3. d\n4. e", "• a\n   • b\n• c\n\n3. d\n4. e"),
        ("> a\n> > b", "<q>a\n\nb</q>"),
        ("```ls -l\nb\n```", "ls -l\n\n<pre l=''>b</pre>"),
        ("```py\n a < b\n```", "<pre l='py'> a &lt; b</pre>"),
        ("```\nstill streaming", "<pre l=''>still streaming</pre>"),
        ("So:\n|a|bb|\n|-|-|\n|`ccc`|d|e|", "So:\n<pre l=''>a    bb\n---  --  -\nccc  d   e</pre>"),
        (f"a|b\n-|-\n{'c' * 70}|*d*", f"<b>a</b> | <b>b</b>\n{'c' * 70} | <i>d</i>"),
    ],
)
def test_markdown_is_rendered(text, rendered):
    assert render(text, STYLE) == rendered


@pytest.mark.parametrize(
    "text",
    ["> " * 30 + "deep", "- " * 30 + "deep", "[`a`" * 401, "*a* " * 601, "`abcde` " * 2001],
    ids=len,
)
def test_text_past_a_limit_is_shown_as_typed(text):
    assert render(text, STYLE) == html.escape(text)


MARKS = [*"*_`[]()<>&|#\n ", "**", "~~", "\n- ", "\n> ", "\n|-|-|\n", "](http://a.example)", "Z,"]


@given(st.lists(st.sampled_from(MARKS), max_size=60).map("".join))
def test_any_text_gives_balanced_markup_and_keeps_its_words(text):
    tree = ElementTree.fromstring(f"<r>{render(text, STYLE)}</r>")
    assert ElementTree.tostring(tree, "unicode").count("Z") >= text.count("Z")
