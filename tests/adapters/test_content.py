"""Each platform's kinds of content, as words."""

import random

import pytest
from slack_sdk.models import blocks as sdk

from adapters import content
from adapters.discord import shown as discord
from adapters.email import body
from adapters.slack import shown as slack
from adapters.telegram import updates
from core.events import Quote

ME = updates.User(42, True, username="gate_bot")
PLACE = {"latitude": 35.5, "longitude": 139.25}
WHERE = "Location: latitude 35.5, longitude 139.25"
TASKS = [{"id": 1, "text": "Pack", "completion_date": 5}, {"id": 2, "text": "Go"}]
OPTIONS = [{"text": "Soup", "voter_count": 2}, {"text": "Pie", "persistent_id": "p"}]
POLL = "Poll: Lunch?\n- Soup (votes: 2)\n- Pie"


def telegram(**fields):
    raw = {"message_id": 1, "date": 1, "chat": {"id": 7}, "from": {"id": 7}, **fields}
    return next(iter(updates.translate([{"update_id": 1, "message": raw}], ME)), None)


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"location": PLACE, "venue": {"title": "Pier", "address": "Bay", "location": PLACE}},
            f"Venue: Pier, Bay\n{WHERE}",
        ),
        ({"contact": {"first_name": "Ada", "phone_number": "+15"}}, "Contact: Ada, +15"),
        ({"poll": {"question": "Lunch?", "options": OPTIONS}}, POLL),
        ({"checklist": {"title": "Trip", "tasks": TASKS}}, "Checklist: Trip\n- [x] Pack\n- [ ] Go"),
        ({"sticker": {"file_id": "a", "emoji": "👍"}}, "Sticker: 👍"),
        ({"dice": {"emoji": "🎲", "value": 4}}, "Dice: 🎲 shows 4"),
        ({"game": {"title": "Go", "description": "Stones"}}, "Game: Go, Stones"),
    ],
)
def test_telegrams_things_are_words_alone_forwarded_or_replied_to(fields, expected):
    assert telegram(**fields).quotes == (Quote("shared", "", expected),)
    origin = {"type": "channel", "chat": {"title": "News"}}
    assert telegram(**fields, forward_origin=origin).quotes == (Quote("forward", "News", expected),)
    outside = telegram(text="so?", external_reply={"origin": origin, **fields})
    assert outside.quotes == (Quote("reply", "News", expected),)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"external_reply": {"origin": {"sender_user_name": "Ada"}}, "quote": {"text": "b"}},
            Quote("excerpt", "Ada", "b"),
        ),
        (
            {"reply_to_message": {"checklist": {"tasks": TASKS}}, "reply_to_checklist_task_id": 2},
            Quote("excerpt", "", "Go"),
        ),
        (
            {"reply_to_message": {"poll": {"options": OPTIONS}}, "reply_to_poll_option_id": "p"},
            Quote("excerpt", "", "Pie"),
        ),
        (
            {"reply_to_story": {"chat": {"first_name": "Ada"}}},
            Quote("reply", "Ada", "(a story, which bots cannot see)"),
        ),
        ({"reply_to_message": {"text": ["odd"]}}, Quote("reply")),
    ],
)
def test_telegrams_ways_of_pointing(fields, expected):
    assert telegram(text="so?", **fields).quotes[-1] == expected


def test_a_story_is_unreadable_and_a_new_kind_of_notice_is_known_by_its_name():
    assert telegram(story={"id": 1}, has_protected_content=True).unreadable == "story"
    assert telegram(hologram_started={}) is None


def test_rich_blocks_are_read_in_order_and_an_unknown_one_loses_nothing():
    link = {"type": "url", "url": "http://a.b", "text": {"type": "bold", "text": "site"}}
    item = {"label": "1.", "has_checkbox": True, "blocks": [paragraph("a"), paragraph("b")]}
    photo = {"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "A pier"}}
    blocks = [
        paragraph({"type": "mention", "text": "@gate_bot", "username": "gate_bot"}, " see ", link),
        {"type": "heading", "text": "Plan"},
        {"type": "hologram", "depth": 3},
        7,
        {"blocks": [{"type": "list", "items": [item]}], "type": "details", "summary": "More"},
        {"type": "blockquote", "blocks": [paragraph("/approve")], "credit": "Ada"},
        {"type": "table", "cells": [[{"text": "x"}, {}, {"text": "y"}]]},
        {"type": "pre", "language": "sh", "text": "ls"},
        {"type": "mathematical_expression", "expression": "e^x"},
        {"type": "collage", "blocks": [photo]},
        {"type": "map", "location": PLACE},
        {"type": "novelty", "text": "new"},
    ]
    message = telegram(rich_message={"blocks": blocks})
    assert message.text == (
        "see site (http://a.b)\n# Plan\nMore\n1. [ ] a\n  b\n> /approve\n> Ada\nx |  | y\n"
        f"```sh\nls\n```\ne^x\nA pier\n{WHERE}\nnew"
    )
    assert message.mentions_bot and [file.ref for file in message.attachments] == ["p"]


def test_discords_polls_embeds_and_mentions():
    answers = [{"answer_id": n, "poll_media": {"text": t}} for n, t in enumerate(["Soup", "Pie"])]
    results = {"answer_counts": [{"id": 0, "count": 2}]}
    raw = {
        "author": {"id": "1", "username": "ada"},
        "content": "<@2> look",
        "mentions": [{"id": "2", "username": "bo"}],
        "poll": {"question": {"text": "Lunch?"}, "answers": answers, "results": results},
        "embeds": [{"title": "Red", "url": "http://ci", "fields": [{"name": "Job", "value": "3"}]}],
    }
    expected = f"@bo look\n{POLL}\nRed (http://ci)\nJob: 3"
    assert discord.quote("reply", raw, "9") == Quote("reply", "ada", expected)


def test_slacks_blocks_and_attachments():
    def run(kind, *spans):
        return {"type": f"rich_text_{kind}", "elements": list(spans)}

    text, link = {"type": "text", "text": "a "}, {"type": "link", "url": "http://a.b"}
    rich = [
        run("section", text, link, {"type": "user", "user_id": "U1"}),
        run("list", run("section", {"type": "emoji", "name": "x"})) | {"style": "ordered"},
        run("quote", text),
    ]
    raw = {
        "text": "only for notifications",
        "blocks": [
            {"type": "rich_text", "elements": rich},
            {"type": "hologram"},
            {"type": "section", "fields": [{"type": "mrkdwn", "text": "1 &lt; 2"}]},
            {"type": "table", "rows": [[{"text": "x"}, {"text": "y"}]]},
            {"type": "image", "alt_text": "A graph"},
        ],
        "attachments": [
            {"is_msg_unfurl": True, "author_name": "Ada", "text": "linked"},
            {"title": "Red", "fields": [{"title": "Job", "value": "3"}], "footer": "CI"},
        ],
    }
    assert slack.quote("opening", raw, "ci").text == (
        "a http://a.b@U1\n1. :x:\n> a \n1 < 2\nx | y\nA graph\nAda: linked\nRed\nJob: 3\nCI"
    )


SAID = sdk.SectionBlock(text="said")
SERIES = {"name": "Sales", "data": [{"label": "May", "value": 4}]}


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (sdk.CardBlock(title="Red", body="Job 3", subtext="Today"), "Red\nJob 3\nToday"),
        (sdk.LayoutBlock(label="Grid", rows=[{"items": [{"block": SAID}]}]), "Grid\nsaid"),
        (
            sdk.DataVisualizationBlock(
                title="Year", chart={"type": "pie", "segments": SERIES["data"]}
            ),
            "Year\nMay: 4",
        ),
        (
            sdk.DataVisualizationBlock(
                title="Year",
                chart={"type": "bar", "series": [SERIES], "axis_config": {"categories": ["May"]}},
            ),
            "Year\nSales\nMay: 4",
        ),
        (
            sdk.VideoBlock(alt_text="a", title="Demo", video_url="http://v", thumbnail_url="t"),
            "Demo (http://v)",
        ),
        (
            sdk.InputBlock(
                label="Lunch?",
                element=sdk.RadioButtonsElement(options=[sdk.Option(value="1", text="Soup")]),
            ),
            "Lunch?\nSoup",
        ),
        (sdk.RichTextElementParts.Color(value="#f00"), "#f00"),
        (
            sdk.RichTextElementParts.MessageMention(
                channel_id="C1", message_ts="1", url="http://m"
            ),
            "http://m",
        ),
    ],
)
def test_what_slacks_own_sdk_builds_is_read(block, expected):
    assert slack.blocks([block.to_dict()]) == expected


def test_an_attached_mail_gives_its_sender_subject_and_text():
    raw = b"From: Ada <a@example.org>\r\nSubject: Plan\r\n\r\nGo."
    assert body.read_enclosed(raw) == ("Ada <a@example.org>", "Subject: Plan\nGo.")


def test_no_shape_of_blocks_loses_the_text_beside_them():
    keys = "type text blocks items cells rows elements components caption label url location photo"
    leaves = [None, 1, "x", "pre", "rich_text_list", "mrkdwn", True]
    chance = random.Random(1)

    def junk(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice(leaves)
        if chance.random() < 0.4:
            return [junk(depth - 1) for _ in range(2)]
        return {key: junk(depth - 1) for key in chance.sample(keys.split(), 3)}

    deep = {}
    for _ in range(500):
        deep = {"blocks": [deep], "components": [deep]}
    for odd in [deep, *(junk(4) for _ in range(200))]:
        blocks = [odd, {"text": "kept", "content": "kept"}]
        for text in (
            telegram(rich_message={"blocks": blocks}).text,
            slack.blocks(blocks),
            discord.in_words({"components": blocks}),
        ):
            assert text.endswith("kept") and (content.TOO_DEEP in text) == (odd is deep)
