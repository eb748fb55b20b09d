"""Wherever the gate runs, or cannot, `ask` never means an open network."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from approvals.actions import Network
from sandbox.base.backend import BackendError
from sandbox.local import confinement
from sandbox.network import access, namespace
from tests.network.judge import behind_gate
from tests.support import ROOT, as_user, until

pytestmark = pytest.mark.slow

CURL = "curl -sS --max-time 60 http://shop.test/"
#: A gateway's commands, in a process that can be started as someone else and killed.
HOST = """
import asyncio, json, sys, structlog
from core.home import Home
from core.people import Role
from tests.network.judge import behind_gate

async def main():
    (home := Home.find()).create()
    secrets = {"secrets": {"SHOP": {"hosts": ["shop.test"]}}}
    async with behind_gate(home, "shop.test", env={"SHOP": "real-value"}, terminal=secrets) as box:
        await box.backends.launch(box.grant("sleep 600"), box.workspace, timeout=None)
        for command in sys.argv[1:]:
            print(json.dumps((await box.of("7", Role.OWNER).run(command)).text), flush=True)
        print(json.dumps([card.origin.caller.person.id for card in box.judge.cards]))

structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
asyncio.run(main())
"""


async def start_host(lab, uid, *commands):
    folder = Path(tempfile.mkdtemp())
    lab.cleanup.callback(shutil.rmtree, folder)
    os.chown(folder, uid, uid)
    return await asyncio.create_subprocess_exec(
        *(as_user(uid) if uid else ()),
        *(sys.executable, "-c", HOST, *commands),
        cwd=ROOT,
        env={"HOME": str(folder), "PATH": os.defpath},
        stdout=asyncio.subprocess.PIPE,
    )


async def test_the_gate_works_for_an_ordinary_user(lab):
    host = await start_host(
        lab,
        54321,
        f'id -u; {CURL}; curl -sS -H "X-Key: $SHOP" https://shop.test/',
        "curl -sS other.test",
        "/usr/sbin/nft add table ip mine",
    )
    allowed, refused, change, asked = map(json.loads, (await host.communicate())[0].splitlines())
    assert allowed == "exit 0\n54321\ncontent of shop.test/content of shop.test/"
    assert lab.requests[1].headers["X-Key"] == "real-value"
    assert "other.test:80 was refused: Ana said no" in refused and asked == ["7"]
    assert "not permitted" in change


async def test_the_network_dies_with_the_gateway(lab):
    ended = asyncio.Event()

    async def hold(request):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    lab.routes["/held"] = hold
    host = await start_host(lab, 0, "readlink /proc/self/ns/net", f"{CURL}held")
    name = json.loads(await host.stdout.readline()).split()[-1]
    await until(lambda: lab.requests)

    def inside():
        links = []
        for link in (Path("/proc", pid, "ns") for pid in os.listdir("/proc") if pid.isdigit()):
            with suppress(OSError):
                links += [link / "net"] * (os.readlink(link / "net") == name)
        return links

    with inside()[0].open() as kept:  # As a process that had outlived the gateway would.
        host.kill()
        await host.communicate()
        await ended.wait()
        await until(lambda: not inside())
        enter = f"--net=/proc/{os.getpid()}/fd/{kept.fileno()}"
        curl = await asyncio.create_subprocess_exec("nsenter", enter, "curl", "-s", "127.77.0.1")
        assert await curl.wait() == 7
    assert len(lab.requests) == 1


@pytest.mark.parametrize("lacking", ["nftables", "bubblewrap"])
async def test_where_no_gate_can_be_built_only_a_card_gives_the_network(
    lab, home, monkeypatch, lacking
):
    monkeypatch.setattr(access, "RETRY_SECONDS", 0.05)
    with monkeypatch.context() as broken:
        if lacking == "nftables":
            broken.setitem(namespace._PACKAGES, "no-such-nft", "nftables")
        else:
            broken.setattr(confinement, "_try_bubblewrap", lambda _: "No user namespaces.")
        async with behind_gate(home, "shop.test") as box:
            assert box.site.network is Network.CARD
            assert any("gate cannot" in text and lacking in text for text in box.backends.warnings)
            lab.packets()
            assert "has no network" in (await box.run(CURL)).note
            assert not lab.packets()
            assert await box.output(CURL, network=True) == "content of shop.test/"
            if lacking == "nftables":
                broken.undo()
                await until(lambda: box.site.network is Network.GATED)
                assert "was refused" in (await box.run("curl other.test", network=True)).note


async def test_without_a_sandbox_nothing_runs_unless_a_card_gave_it_the_network(lab, home):
    async with behind_gate(home, terminal={"sandbox": "off"}) as box:
        with pytest.raises(BackendError, match=r"terminal\.network is ask"):
            await box.run(CURL)
        assert await box.output(CURL, network=True) == "content of shop.test/"


@pytest.mark.parametrize("backend", ["docker", "ssh", "singularity", "modal"])
async def test_another_backend_refuses_ask_by_name(home, backend):
    async with behind_gate(home, terminal={"backend": backend}) as box:
        with pytest.raises(BackendError, match=f"{backend} backend cannot enforce.*network: ask"):
            await box.run("true")


async def test_a_secret_that_cannot_be_used_is_named_with_the_reason(lab, home):
    secrets = {name: {"hosts": ["shop.test"]} for name in ("UNSET", "SHORT", "FINE")}
    env = {"SHORT": "1234", "FINE": "long-enough"}
    for network, wanted in (("ask", ["not set", "8 to"]), (True, ["needs the network gate"] * 3)):
        terminal = {"secrets": secrets, "network": network, "env_passthrough": ["FINE"]}
        async with behind_gate(home, env=env, terminal=terminal) as box:
            found = [text for text in box.backends.warnings if "terminal.secrets" in text]
            assert all(why in text for why, text in zip(wanted, found, strict=True))
            assert await box.output("[ x$FINE = xlong-enough ] || echo withheld") == "withheld"
