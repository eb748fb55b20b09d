"""The console in real browsers."""

import pytest
from aiohttp import web

from tests.console.browsers import click, sees
from tests.console.support import Client, new_link
from tests.standins.model import Step
from tests.support import serve, until

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


async def say(page, text):
    await page.locator("#composer:not([aria-busy]) textarea").fill(text)
    await page.keyboard.press("Enter")


async def test_requests_appear_live_and_are_approved_and_denied(world, page):
    assert "sign-in" not in page.url
    job, card = await world.ask(world.user)
    assert await page.inner_text("mark") == "rm -r victim1"
    await page.wait_for_selector("[role=timer]:has-text('04:')")
    await page.get_by_label("Reason for denying").fill("not today")
    second, other_card = await world.ask()
    await page.wait_for_selector(".request >> nth=1")
    assert (await page.title()).startswith("(2)")
    await page.keyboard.press("Enter")  # The reason and the focus have outlived the update.
    await until(lambda: "Denied by console:owner. not today" in card.text)

    await page.locator(".request", has_text="victim1").wait_for(state="detached")
    await click(page, "Allow always")
    await until(lambda: second.runs and "Approved always by console:owner" in other_card.text)
    assert [entry.subject for entry in world.audit(event="run")] == [second.command]
    await click(page, "Policy", "link")
    await page.get_by_label("Command").fill("git push --force")
    await page.keyboard.press("Enter")
    await sees(page, "It needs approval")
    await click(page, "Revoke")
    await sees(page, "Nothing has been granted")
    assert not world.gateway.source.current.command_allowlist

    await click(page, "History", "link")
    await page.get_by_label("Outcome").select_option("denied")
    await click(page, "Search")
    await page.wait_for_url("**outcome=denied**")
    await sees(page, "The chain holds")
    async with page.expect_download() as saved:
        await click(page, "Export CSV")
    rows = (await (await saved.value).path()).read_text().splitlines()
    assert len(rows) == 2 and job.command in rows[1]


async def test_a_chats_card_outlives_a_reload_and_a_restart(world, page):
    world.configure(gateway={"http_port": int(world.home.url.read_text().rpartition(":")[2])})
    job = world.job()
    await click(page, "Chat", "link")
    await page.get_by_label("Attach a file").set_input_files(
        {"name": "a.html", "mimeType": "text/html", "buffer": b"<p>hi"}
    )
    await say(page, "hello")
    await sees(page, "saved as")
    async with page.expect_download() as saved:
        await click(page, "a.html")
    assert (await (await saved.value).path()).read_bytes() == b"<p>hi"
    await say(page, f"run: {job.command}")
    await sees(page, "Allow once")
    await page.reload()
    await sees(page, "Allow once")

    await world.stop()
    await world.start()
    await sees(page, "Sign in to gatehouse")
    await page.goto(new_link(world.home))
    await click(page, "Chat", "link")
    await click(page, "Allow once")
    await sees(page, "exit 0")
    assert job.runs == 1 and not await page.get_by_role("button", name="Allow").count()


async def test_a_stranger_is_paired_and_revoked_and_markup_stays_text(world, page):
    async def only_text():
        await sees(page, MARKUP)
        assert not await page.locator("main :is(img, script, [href^=javascript])").count()

    await page.set_viewport_size({"width": 360, "height": 740})
    await click(page, "People", "link")
    await world.chat.say(world.stranger, "hello")
    notice = await world.card(world.owner, label="approve")
    await world.gateway.store.write(
        lambda db: db.execute("UPDATE pairing_requests SET name = ?", (MARKUP,))
    )
    await page.reload()
    await only_text()
    await click(page, "Approve")
    await world.chat.sees(world.stranger, "You are paired")
    await until(lambda: not notice.buttons)
    await sees(page, "Step 2: paired")
    await only_text()

    await world.ask(world.stranger)
    await click(page, "Revoke")
    await until(lambda: world.audit(outcome="cancelled"))
    assert not world.query("SELECT 1 FROM paired")

    reply = f"{MARKUP} ![a](https://a.example/a.png) [b](javascript:alert(3)) {'x' * 300}"
    command = f"true '{MARKUP}' {'x' * 300}; rm -r a"
    world.model.script(reply, Step(calls=[("terminal", {"command": command})]))
    await click(page, "Chat", "link")
    await say(page, "first")
    await only_text()
    await say(page, "second")
    await sees(page, "Allow once")
    for name in ("Approvals", "History", "Chat"):
        await click(page, name, "link")
        await page.wait_for_selector(f"h1:text('{name}')")
        await only_text()
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360


async def test_a_server_on_another_port_gets_the_cookie_and_gains_nothing(world, page):
    job, _ = await world.ask()
    request = (await page.get_attribute(".request", "id")).removeprefix("request-")
    client, cookies = Client(world.home), []

    async def preview(request):
        cookies.append(request.headers["Cookie"])
        form = f"""<form method=post action="{client.url}/console/api/answer"><button>Go</button>
            <input name=request value={request}><input name=choice value=once></form>"""
        return web.Response(text=form, content_type="text/html")

    app = web.Application()
    app.router.add_get("/console/", preview)
    runner, elsewhere = await serve(app)
    try:
        tab = await page.context.new_page()
        await tab.goto(f"{elsewhere}/console/")
        assert await tab.evaluate("localStorage.length + document.cookie.length") == 0
        await click(tab, "Go")
        await sees(tab, "Only the console's own pages")
    finally:
        await runner.cleanup()
    replayed = await client.post("answer", {"Cookie": cookies[0]}, request=request, choice="once")
    assert replayed.status == 401 and job.runs == 0

    await click(page, "Sign out")
    await sees(page, "Sign in to gatehouse")
    await page.goto(page.link)
    await sees(page, "That link has been used")
