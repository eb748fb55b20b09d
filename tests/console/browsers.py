"""Real browsers, and what a person does in one.

Playwright drives Chromium by its own protocol, and a stock Firefox by WebDriver BiDi. Neither
browser can look up a name, so neither reaches anything but the test's servers on loopback.
"""

import os
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest

from tests.support import ROOT, program

BROWSERS = ["chromium", "firefox"]
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 640}
#: A folder in which `looks_right` leaves a picture of each page that it checks.
PICTURES = os.environ.get("GATEHOUSE_PICTURES")
_AXE = ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Playwright itself switches off updates, telemetry and safe browsing.
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.ipc.processPrelaunch.enabled": False,
}
_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations.flatMap(
    (rule) => rule.nodes.map((node) => `${rule.id}: ${node.html} ${node.failureSummary}`))"""


@asynccontextmanager
async def launched(name):
    from playwright.async_api import async_playwright

    async with AsyncExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            if name == "firefox":  # .ci/install.d/firefox.sh says why.
                patch.setenv("PLAYWRIGHT_NODEJS_PATH", program("firefox-driver"))
            playwright = await stack.enter_async_context(async_playwright())
        if name == "chromium":
            browser = await playwright.chromium.launch(
                executable_path=program("chromium"), args=_CHROMIUM_FLAGS
            )
        else:
            browser = await playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program("firefox-esr"),
                firefox_user_prefs=_FIREFOX_PREFERENCES,
                env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},  # Or it keeps its server.
            )
        try:
            yield browser
        finally:
            await browser.close()


async def sees(page, text):
    await page.get_by_text(text).filter(visible=True).first.wait_for()


async def click(page, name, role="button"):
    await page.get_by_role(role, name=name).first.click()


async def visit(page, name):
    """Go to a page by its tab, such as "History"."""
    await page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    await page.wait_for_selector(f"h1:text('{name}')")


async def press(page, name, role="button"):
    """`click`, with the keyboard alone. Fails if Tab does not lead there."""
    await tab_to(page, target := page.get_by_role(role, name=name).first)
    await page.wait_for_selector(":focus:not([aria-disabled])")
    assert await target.evaluate("(target) => getComputedStyle(target).outlineStyle") != "none"
    await page.keyboard.press("Enter")


async def tab_to(page, target):
    way = """(target) => target === document.activeElement ? "" :
        target.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING
            ? "Shift+Tab" : "Tab" """
    for _ in range(100):
        if not (key := await target.evaluate(way)):
            return
        await page.keyboard.press(key)
    pytest.fail(f"Tab does not lead to {target}")


async def looks_right(page, name):
    """At both widths, axe-core finds no fault and nothing sticks out at the side."""
    if not _AXE.exists():
        pytest.skip("axe-core is not installed")
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(f"() => {{ {_AXE.read_text()} }}")
    before, browser = page.viewport_size, page.context.browser.browser_type.name
    for size in (DESK, PHONE):
        await page.set_viewport_size(size)
        if PICTURES:
            path = Path(PICTURES, f"{name}-{size['width']}-{browser}.png")
            await page.screenshot(path=path, full_page=True)
        assert await page.evaluate(_VIOLATIONS) == [], (name, size)
        assert await page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
    await page.set_viewport_size(before)
