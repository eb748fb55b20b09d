"""Runs the heavy libraries in a child process, which a deadline can end and which frees its memory.

A hostile page can keep an HTML parser busy for minutes, and a thread cannot be stopped.
"""

import asyncio
import json
import os
import sys
from typing import Any

from core.errors import GatehouseError

MAX_WORKERS = 4
_KEPT = ("LANG", "SSL_CERT_FILE", "SSL_CERT_DIR", "TMPDIR")


class Workers:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_WORKERS)

    async def run(self, job: str, given: bytes, seconds: float, *arguments: str) -> Any:
        env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        env["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
        async with self._slots:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, job, *arguments),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=env,
                cwd="/",
            )
            try:
                async with asyncio.timeout(seconds):
                    answer, errors = await child.communicate(given)
            except TimeoutError:
                raise GatehouseError(f"the {job} took more than {seconds:g} s") from None
            finally:
                if child.returncode is None:
                    child.kill()
                    await child.wait()
        if child.returncode:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise GatehouseError(f"the {job} failed: {last_line[:300]}")
        return json.loads(answer)


def _extract(content: bytes, url: str) -> str:
    import trafilatura

    html = content.decode()
    page = trafilatura.load_html(html)
    if page is None:
        page = trafilatura.load_html(f"<html><body><div>{html}</div></body></html>")
    if page is None:
        return ""
    title = " ".join((page.findtext(".//title") or "").split())
    page.make_links_absolute(url, handle_failures="discard")
    text = trafilatura.extract(
        page, output_format="markdown", include_links=True, favor_recall=True
    ) or trafilatura.html2txt(page)
    return f"Title: {title}\n\n{text}" if title else text


def _search(request: bytes) -> list[dict[str, Any]]:
    from ddgs import DDGS

    query, count, proxy = json.loads(request)
    return DDGS(proxy=proxy, timeout=10).text(query, max_results=count)


if __name__ == "__main__":
    _given = sys.stdin.buffer.read()
    json.dump(
        _search(_given) if sys.argv[1] == "search" else _extract(_given, sys.argv[2]), sys.stdout
    )
