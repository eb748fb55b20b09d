import pytest

from tests.console.browsers import BROWSERS, DESK, launched, sees
from tests.console.support import new_link


@pytest.fixture(params=BROWSERS)
async def page(request, world):
    """Signed in. Fails the test on a script error, a breach of the policy or a foreign request."""
    async with launched(request.param) as browser:
        page = await (await browser.new_context(viewport=DESK)).new_page()
        page.context.set_default_timeout(40_000)
        url, faults = world.home.url.read_text(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked))
        page.on("dialog", lambda dialog: dialog.accept())
        page.link = new_link(world.home)
        await page.goto(page.link)
        await sees(page, "Nothing is waiting")
        yield page
        assert not faults
