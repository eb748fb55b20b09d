"""Each page as a person meets it: by keyboard, on a phone, with a hasty hand."""

import asyncio

import pytest

from gateway.services.console.site import Site
from tests.console.browsers import PHONE, click, looks_right, press, sees, tab_to, visit
from tests.standins.model import Step
from tests.support import until

pytestmark = pytest.mark.slow
_IS_ON_TOP = """(target) => {
    const { x, y, width, height } = target.getBoundingClientRect();
    return target.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


async def go(page, name):
    async with page.expect_navigation():
        await press(page, name, "link")
    await page.wait_for_selector(f"h1:text('{name}')")


async def type_in(page, label, text):
    await tab_to(page, page.get_by_label(label, exact=True))
    await page.keyboard.type(text)


@pytest.mark.timeout(900)  # It visits every page, which is slow on a loaded machine.
async def test_every_page_works_by_keyboard_and_passes_the_checker(world, page):
    world.home.env.write_text("SHOP_TOKEN=a-value-that-nobody-sees\n")
    terminal = {"network": "ask", "relays": ["gh", "git"], "allowed_hosts": ["shop.test"]}
    terminal["secrets"] = {"SHOP_TOKEN": {"hosts": ["shop.test"]}}
    owners = [f"telegram:{each}" for each in (world.owner, world.other, world.stranger)]
    world.configure(terminal=terminal, gateway={"owners": owners}, checkpoints={"enabled": True})
    job, _ = await world.ask()
    await sees(page, "Allow session")
    await looks_right(page, "approvals")
    await press(page, "Allow session")
    await until(lambda: job.runs)

    await go(page, "Policy")
    await type_in(page, "Command", f"{job.command}\n")
    await sees(page, "It needs approval")
    await tab_to(page, page.get_by_label("Try it as"))
    await page.keyboard.type(f"Person {world.owner}")
    await sees(page, "It goes ahead unasked")
    await looks_right(page, "policy")
    await press(page, "Revoke recursive delete")
    await sees(page, "It needs approval")

    await world.chat.say(world.stranger, "hello")
    await go(page, "People")
    await sees(page, "once admitted they are an owner")
    await press(page, f"Revoke telegram:{world.other}")
    await sees(page, f"telegram:{world.other} would be an owner")
    await looks_right(page, "people")
    await press(page, f"Remove telegram:{world.other}")
    await sees(page, "Removed")

    await go(page, "Chat")
    await type_in(page, "Message", "run: echo one > notes.txt\n")
    await sees(page, "exit 0")
    await type_in(page, "Message", f"run: {world.job().command}\n")
    await sees(page, "Allow once")
    await looks_right(page, "chat")

    await go(page, "Changes")
    await looks_right(page, "changes")
    async with page.expect_navigation():
        await press(page, "Turn ", "link")
    await press(page, "Restore all")
    await sees(page, "Roll back turn")
    await looks_right(page, "turn")

    await go(page, "Health")
    await sees(page, "Examined")
    await looks_right(page, "health")
    await press(page, "Sign out")
    await sees(page, "Sign in to gatehouse")
    await looks_right(page, "signed-out")


async def test_a_hasty_hand_on_a_phone_loses_nothing_and_decides_one_thing(world, page):
    await page.set_viewport_size(PHONE)
    for user in (world.owner, world.user):
        await world.ask(user)
    await page.wait_for_selector(".request >> nth=1")
    deny = page.get_by_role("button", name="Deny").first
    for needed in (page.locator(".request pre").first, deny):
        assert await needed.evaluate(_IS_ON_TOP)
    await page.get_by_label("Reason for denying").first.fill("half a rea")

    await visit(page, "Chat")
    await page.get_by_label("Message", exact=True).fill("a draft")
    chosen = {"name": "wrong.txt", "mimeType": "text/plain", "buffer": b"no"}
    await page.get_by_label("Attach a file").set_input_files(chosen)
    await click(page, "Remove the file")
    await page.reload()
    assert await page.get_by_label("Message", exact=True).input_value() == "a draft"
    world.model.script(Step(calls=[("terminal", {"command": "mv אב גד; rm -r a"})]))
    await click(page, "Send")
    await sees(page, "Allow once")
    assert not await page.get_by_text("wrong.txt").count()
    assert ":" in await page.locator(".message time").first.inner_text()
    for needed in (page.locator(".card pre").first, page.locator(".card .danger")):
        assert await needed.evaluate(_IS_ON_TOP)
    source, target = [await page.locator(".card bdi").nth(n).bounding_box() for n in (0, 1)]
    assert source["x"] < target["x"]

    await visit(page, "Approvals")
    assert await page.get_by_label("Reason for denying").first.input_value() == "half a rea"
    await deny.click()
    await page.locator(".request", has_text="victim1").wait_for(state="detached")
    # The second half of a double click, on whatever has come to stand there.
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await deny.dispatch_event("click", {"detail": 2})
    await page.locator(".request", has_text="mv").get_by_role("button", name="Deny").click()
    await page.locator(".request", has_text="mv").wait_for(state="detached")
    assert world.query("SELECT count(*) FROM requests WHERE state = 'pending'") == [(1,)]
    assert not await page.get_by_text("Just decided").count()

    other = await page.context.new_page()
    await other.goto(page.url)
    await click(other, "Sign out")
    await sees(page, "Sign in to gatehouse")
    assert await page.evaluate("sessionStorage.length") == 0


async def test_health_does_not_stay_green_when_the_gateway_hangs_or_ends(world, page, monkeypatch):
    stream, thawed = Site._stream, asyncio.Event()

    async def frozen(*arguments):
        await thawed.wait()
        await stream(*arguments)

    monkeypatch.setattr(Site, "_stream", frozen)
    try:
        await visit(page, "Health")
        await sees(page, "It last answered at")
    finally:
        thawed.set()
    await sees(page, "Telegram sending")
    await world.stop()
    await sees(page, "gatehouse gateway status")
    assert not await page.locator("main .tag.good").count()
    await looks_right(page, "health-gone")
