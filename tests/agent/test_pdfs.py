"""PDFs that are sent, read or fetched become text."""

import io
import json
import socket

import pytest

from agent.files import pdf
from sandbox.local import apart, confinement
from tests.harness import PLATFORMS, make_world
from tests.pdfs import document
from tests.standins.model import KEY, turns
from tests.support import until
from tests.tool_support import call, put

pytestmark = pytest.mark.slow


def locked(password):
    import pypdf

    writer, saved = pypdf.PdfWriter(io.BytesIO(document("Top line"))), io.BytesIO()
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(saved)
    return saved.getvalue()


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_a_sent_pdf_reaches_the_model_as_text_and_can_be_read_after_a_restart(home, platform):
    async with make_world(home, platform) as world:
        await world.start()
        content = document("Total: 41 euros", f"Key {KEY}")
        await world.chat.say(world.owner, "sum?", file=("bill.pdf", "application/pdf", content))
        await until(lambda: world.model.requests)
        await world.idle()
        said = turns(world.model.requests[0])[-1][1]
        assert "<untrusted>\n[Page 1 of 2]\nTotal: 41 euros" in said and KEY not in said

        await world.stop()
        await world.start()
        (saved,) = (world.workspace / "received").iterdir()
        told = await call(world, "read_file", path=str(saved), offset=4)
        assert told.startswith("[Page 2 of 2]\nKey [REDACTED]")
        await world.chat.say(world.owner, "and?", file=("a.pdf", "application/pdf", locked("x")))
        await world.chat.sees(world.owner, "a.pdf could not be read. The PDF is encrypted.")


@pytest.mark.parametrize(
    ("content", "limits", "expected"),
    [
        (lambda: locked(""), {}, "Top line"),
        (lambda: document("Form", notes=b"null << /T (Name) /V (Ana) >>"), {}, "Form\nName: Ana"),
        (lambda: b"junk\n" + document("Top line"), {}, "Top line"),
        (lambda: document("Text", ""), {}, "[Page 2 of 2]\n[No text. It may be a scan.]"),
        (lambda: document("", ""), {}, "probably a scan"),
        (lambda: document("Text")[:200], {}, "damaged or incomplete"),
        (lambda: document("a", "b", "c"), {"MAX_PAGES": 2}, "page 2, at the limit of 2 pages"),
        (lambda: document("abcdef" * 99), {"MAX_CHARACTERS": 300}, "limit of 300 characters"),
        (lambda: document("a"), {"MAX_BYTES": 100}, "over the limit of 100 bytes"),
        (lambda: document("a", repeat=10**6), {"SECONDS": 0.05}, "more than the limit of 0.05 s"),
        (lambda: document("a", repeat=10**6), {"MAX_MEMORY": 80 * 2**20}, "80 MiB of memory"),
    ],
)
async def test_each_kind_of_pdf_gives_its_text_or_says_why_not(
    world, monkeypatch, content, limits, expected
):
    for name, value in limits.items():
        monkeypatch.setattr(pdf, name, value)
    put(world.workspace / "a.pdf", content())
    assert expected in await call(world, "read_file", path="a.pdf")


@pytest.mark.parametrize("without_bubblewrap", [False, True])
async def test_the_reader_sees_no_files_writes_none_and_has_no_network(
    tmp_path, monkeypatch, without_bubblewrap
):
    if without_bubblewrap:
        monkeypatch.setattr(confinement, "_try_bubblewrap", lambda _: "refused")
    if (mechanism := confinement.detect()).name == "none":
        pytest.skip("no sandbox works here")
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""
import json, socket
def fails(attempt):
    try: attempt()
    except OSError: return True
print(json.dumps([fails(each) for each in (
    lambda: open({str(put(tmp_path / "diary"))!r}), lambda: open({__file__!r}),
    lambda: open({str(tmp_path / "new")!r}, "w"),
    lambda: socket.create_connection({server.getsockname()!r}, 5))]))
"""
        assert json.loads(await apart.run_python(mechanism, script, [], b"", 1000)) == [True] * 4
