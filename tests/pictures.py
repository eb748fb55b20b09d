"""Draws the README's pictures from a real gateway between stand-ins: `make pictures`.

The chat is not Telegram's own app. It is a page that shows the markup and the buttons that the
gateway sent to the stand-in.
"""

import asyncio
import html
import sys
from pathlib import Path

from bench.stage import temporary_world
from tests.console.browsers import launched, sees
from tests.console.support import new_link
from tests.standins.model import run
from tests.support import ROOT

WORKSPACE = "~/gatehouse-workspace"  # Shown in place of the temporary folder.
STYLE = """
body { margin: 0; font: 14px/1.35 sans-serif; color: #111 }
main { display: flex; gap: 16px; width: max-content; background: white }
section { width: 380px; padding: 12px; border-radius: 12px; background: #dbe6f0;
    display: flex; flex-direction: column; gap: 6px }
.message { max-width: 90%; padding: 7px 10px; border-radius: 12px; background: white;
    white-space: pre-wrap; overflow-wrap: anywhere; align-self: start }
.mine { align-self: end; background: #dcf8c6 }
pre { margin: 4px 0; padding: 6px; border-radius: 6px; background: #eef2f6; white-space: pre-wrap }
.row { display: flex; gap: 4px; width: calc(90% + 20px) }
.row b { flex: 1; padding: 8px; border-radius: 8px; text-align: center; color: white;
    background: #4f7396 }
"""
_RENAME = """([from, to]) => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) texts.currentNode.data = texts.currentNode.data.replaceAll(from, to);
}"""


async def exchange(world, words, last, *steps):
    """One side of the picture: what the owner writes, and the bot's messages up to a button."""
    before, parts = len(world.chat.calls), [f'<div class="message mine">{html.escape(words)}</div>']
    world.model.script(*steps)
    await world.chat.say(world.owner, words)
    await world.card(world.owner, label=last)
    for sent in (each for method, each in world.chat.calls[before:] if method == "sendMessage"):
        parts.append(f'<div class="message">{sent["text"]}</div>')
        rows = sent.get("reply_markup", {}).get("inline_keyboard", ())
        for row in rows:
            buttons = "".join(f"<b>{html.escape(each['text'])}</b>" for each in row)
            parts.append(f'<div class="row">{buttons}</div>')
        if rows:
            break
    return f"<section>{''.join(parts)}</section>"


async def draw(folder):
    as_in_a_new_home = {"checkpoints": {"enabled": True}, "approvals": {"facts_seconds": 30}}
    async with temporary_world("telegram", **as_in_a_new_home) as world:
        (world.workspace / "site").mkdir()
        for number in range(40):
            (world.workspace / f"site/page{number}.html").write_text("x" * 400 * number)
        for name in ("ideas", "minutes", "todo"):
            (world.workspace / f"{name}.md").write_text(name)
        await world.start()
        steps = run("rm -f *.md"), "I have removed the notes."
        undo = await exchange(world, "Clear out my old notes.", "undo", *steps)
        step = run("rm -r site", purpose="Remove the generated site")
        card = await exchange(world, "Delete the old build of the site.", "deny", step)

        async with launched("chromium") as browser:
            page = await browser.new_page(viewport={"width": 1200, "height": 720})
            await page.goto(new_link(world.home))
            await sees(page, "rm -r site")
            await page.wait_for_selector("button.primary:not([aria-disabled])")
            await page.evaluate(_RENAME, [str(world.workspace), WORKSPACE])
            await page.screenshot(path=folder / "console.png")

            page = await browser.new_page(device_scale_factor=1.5)
            await page.set_content(f"<style>{STYLE}</style><main>{card}{undo}</main>")
            await page.evaluate(_RENAME, [str(world.workspace), WORKSPACE])
            await page.locator("main").screenshot(path=folder / "chat.png")


if __name__ == "__main__":
    asyncio.run(draw(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs"))
