import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core import json_bodies
from gateway.services.openai_api import messages
from gateway.services.webhooks import payloads

PIECES = ["\ud83d", "\ude00", "😀", "\\", "ud83d", "é", '"']


@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example(["\\", "ud83d", "\ude00"], "utf-8")
def test_half_an_emoji_or_a_byte_order_mark_loses_no_request(pieces, encoding):
    text = "".join(["a", *pieces])
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode(encoding)
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert messages.read(body).last.text == whole
    assert payloads.parse(body, "application/json")["messages"][0]["content"] == whole


@given(st.lists(st.sampled_from(PIECES)), st.integers(1, 20))
def test_an_escape_that_lies_across_two_blocks_reads_the_same(pieces, size):
    text = "".join(pieces)
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_bodies, "BLOCK_BYTES", size)
        assert json.loads(json_bodies.mended(json.dumps(text).encode())) == whole
