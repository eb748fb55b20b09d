"""History and the Overview in real browsers."""

import time
from pathlib import Path

import pytest

from tests.checkpoints.chatting import ON, said
from tests.console.browsers import PHONE, looks_right, press, sees, tab_to, visit
from tests.console.logs import CONNECT, HOST, cards, log
from tests.standins.model import Step

pytestmark = pytest.mark.slow


def a_busy_week(home):
    for day in range(6, 0, -1):
        ana = {"now": time.time() - day * 86_400, "name": "Ana", "turn": f"message-9{day}"}
        ana |= {"by": "Ben (telegram:8)", "choice": "once"}
        cards(home, "systemctl restart web", "approved", **ana, **HOST)
        cards(home, "connect to pypi.org", *["approved"] * (day % 3), **ana, **CONNECT)
        sizes = {"kind": "connect", "sent": 900, "received": 2_400_000}
        log(home, ("connection", "closed", "connect to pypi.org", ana | sizes))
    job = {"turn": "run-1", "source": "job Nightly release", "surface": "cron"}
    push = {"rules": ["force push"], "relayed": True, "by": "Ben (telegram:8)", "why": "Not main"}
    cards(home, f"git push --force origin {'release/' * 12}main", "denied", **job, **push)


async def test_a_turn_appears_live_and_is_found_and_undone_with_the_keyboard(world, page):
    world.configure(**ON)
    a_busy_week(world.home)
    (notes := world.workspace / "notes.md").write_text("mine")
    await visit(page, "History")
    await tab_to(page, box := page.get_by_role("searchbox"))
    await page.keyboard.type("TIDY")
    calls = [("terminal", '{"command": "ls"}'), ("terminal", '{"command": "rm notes.md; exit 2"}')]
    world.model.script(Step(calls=calls), "Done.")
    await said(world, "Tidy up my notes, please")
    await sees(page, "exit 2")
    assert await box.input_value() == "TIDY"
    await looks_right(page, "history")

    await page.keyboard.press("Enter")
    await page.wait_for_url("**q=TIDY*")
    await press(page, "Details, files and undo", "link")
    await sees(page, "Deleted 1 file")
    await page.wait_for_selector("[data-link=live]")
    await press(page, "Undo…")
    await sees(page, "bring back notes.md")
    await looks_right(page, "turn")
    await press(page, "Roll back")
    await sees(page, "Files restored: 1")
    assert notes.read_text() == "mine"

    await visit(page, "Overview")
    await sees(page, "systemctl restart *")
    cards(world.home, "connect to new.test", "denied", **CONNECT)
    await sees(page, "connect to new.test")
    await looks_right(page, "overview")
    await press(page, "connect to pypi.org", "link")
    await press(page, "Plain log", "link")
    await page.wait_for_selector(".log details >> nth=5")
    await looks_right(page, "log")

    await page.set_viewport_size(PHONE)
    await visit(page, "History")
    assert (await page.locator("#entries").bounding_box())["y"] < PHONE["height"] / 2
    await box.fill("force")  # And not submitted.
    async with page.expect_download() as download:
        await press(page, "Export JSON Lines")
    exported = Path(await (await download.value).path()).read_text().splitlines()
    assert len(exported) == 2 and all("git push --force" in line for line in exported)
