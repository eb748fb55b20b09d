"""What `setup` and `doctor` offer, and what the owners hear of a gate that is missing."""

import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import host_patterns
from core.config.source import load
from gateway.services import doctor
from sandbox.local import availability
from sandbox.network import access, namespace, package_hosts
from tests.harness import make_world
from tests.support import GATEHOUSE, clean_env, cli, program

LOGIN = "ana:hunter2-of-ana"
OFFERED = {
    "pip.test:8443": ["pip"],
    "wheels.test": ["pip"],
    "uv.test": ["uv"],
    "npm.test": ["npm", "pnpm"],
    "scoped.test": ["npm"],
    "go.test": ["go"],
    "sums.test": ["go"],
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def with_pip(home):
    """Variables under which the real pip is the only manager, and fetches from one host."""
    write(home.path.parent, {"bin/python3": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    (home.path.parent / "bin/python3").chmod(0o755)
    home.config.write_text("terminal: {network: ask, allowed_hosts: [mine.test]}\n")
    index = f"https://{LOGIN}@pip.test/simple"
    path = str(home.path.parent / "bin")
    return {"PATH": path, "PIP_INDEX_URL": index, "PIP_CONFIG_FILE": os.devnull}


@pytest.mark.slow
def test_the_real_managers_say_where_they_fetch_from_and_a_workspace_has_no_say(
    namespaces, home, monkeypatch
):
    user, work = home.path.parent, home.path.parent / "work"
    settings = {
        "pip.conf": f"[global]\nindex-url = https://{LOGIN}@pip.test:8443/simple\n"
        "extra-index-url = http://wheels.test/a http://localhost:3141/b\nfind-links = /srv\n",
        ".config/uv/uv.toml": 'index-url = "https://uv.test/simple"\n',
        ".npmrc": "registry=https://npm.test/\n@us:registry=https://scoped.test/\n"
        "init-author-url=https://blog.test/\n",
        ".config/go/env": "GOPROXY=https://go.test,direct\nGOSUMDB=sums.test\n",
    }
    write(user, settings)
    planted = f"#!/bin/sh\n: > {work}/ran; echo https://planted.test\n"
    write(work, {".npmrc": "registry=https://planted.test/\n", "bin/go": planted})
    (work / "bin/go").chmod(0o755)
    folders = [Path(program(name)).parent for name in ("uv", "npm", "pnpm", "go", "node")]
    path = os.pathsep.join(map(str, [work / "bin", Path(sys.executable).parent, *folders]))
    env = {"HOME": str(user), "PATH": path, "PIP_CONFIG_FILE": str(user / "pip.conf")}
    monkeypatch.setattr(os, "environ", env)
    monkeypatch.chdir(work)
    home.config.write_text(f"terminal: {{cwd: {work}}}\n")
    assert package_hosts.find(load(home), home) == OFFERED
    assert not (work / "ran").exists()

    env |= {"PIP_CONFIG_FILE": os.devnull}  # Its own default has an index and a host for files.
    assert sum("pip" in each for each in package_hosts.find(load(home), home).values()) == 2


@given(st.text("ht:/@[]*.?#a1 \\%é-", max_size=20))
def test_whatever_a_manager_says_gives_exact_entries_or_none(rest):
    for entry in package_hosts.entries(f"https://{rest}"):
        assert host_patterns.parse(entry).exact and "@" not in entry


def test_a_host_that_is_allowed_or_denied_is_not_offered(home):
    home.config.write_text("terminal: {allowed_hosts: ['*.a.test'], denied_hosts: [b.test]}\n")
    found = {entry: ["pip"] for entry in ("x.a.test", "x.a.test:81", "b.test:81", "[2001:db8::1]")}
    assert list(package_hosts.unlisted(load(home), found)) == ["x.a.test:81", "[2001:db8::1]"]


@pytest.mark.slow
def test_doctor_offers_the_hosts_with_a_command_that_works(home, with_pip):
    def offers():
        output = cli(home, "doctor", "--offline", "--json", **with_pip).stdout
        assert "hunter2" not in output
        return [check for check in json.loads(output) if check["name"] == "package hosts"]

    (offer,) = offers()
    assert "pip.test (pip)" in offer["detail"]
    cli(home, *shlex.split(offer["fix"].partition(": gatehouse ")[2]))
    assert load(home).terminal.allowed_hosts == ("mine.test", "pip.test") and not offers()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["y", "n", "piped", "flag"])
def test_setup_allows_the_hosts_only_after_a_yes(home, with_pip, how):
    if how == "flag":
        output = cli(home, "setup", "--package-hosts", **with_pip).stdout
    elif how == "piped":
        output = cli(home, "setup", input="skip\nskip\ny\n", **with_pip).stdout
    else:
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", 0) as keys, open(terminal, "rb") as stdin:
            keys.write(f"skip\nskip\n{how}\n".encode())
            env = clean_env(home, **with_pip)
            output = subprocess.check_output([*GATEHOUSE, "setup"], stdin=stdin, env=env, text=True)
    assert "fetch from pip.test (pip)" in output and "Done." in output
    assert ("pip.test" in load(home).terminal.allowed_hosts) == (how in ("y", "flag"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "has_nftables", "state", "words"),
    [
        ("timeout: 9", True, "warning", "config set terminal.network ask"),
        ("timeout: 9", False, "warning", "apt install nftables`). Then: gatehouse config set"),
        ("network: true", True, "ok", "any host"),
        ("network: false", False, "ok", "no network"),
        ("network: false, backend: ssh", True, "warning", "only a sandbox"),
        ("network: false, sandbox: 'off'", True, "warning", "only a sandbox"),
        ("network: ask", True, "ok", "on, with 0"),
        ("network: ask", False, "warning", "apt install nftables"),
    ],
)
async def test_doctor_offers_the_gate_and_names_what_it_lacks(
    home, monkeypatch, setting, has_nftables, state, words
):
    program("nft"), program("bwrap")
    monkeypatch.setattr(package_hosts, "_QUESTIONS", {})
    if not has_nftables:
        monkeypatch.setitem(namespace._PACKAGES, "no-such-nft", "nftables")
    home.config.write_text(text := f"terminal: {{{setting}}}\n")
    (check,) = [c for c in await doctor.examine(home, offline=True) if c.name == "network gate"]
    assert check.state == state and words in f"{check.detail} {check.fix}"
    assert home.config.read_text() == text


@pytest.mark.slow
async def test_the_owners_hear_once_of_a_missing_gate_and_of_its_return(home, monkeypatch):
    program("nft"), program("bwrap")
    monkeypatch.setattr(access, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(availability, "RECHECK_SECONDS", 0.05)
    monkeypatch.setitem(namespace._PACKAGES, "no-such-nft", "nftables")
    async with make_world(home, "telegram", terminal={"network": "ask"}) as world:
        await world.start()
        assert "install nftables" in (await world.chat.sees(world.owner, "gate cannot")).text
        monkeypatch.delitem(namespace._PACKAGES, "no-such-nft")
        await world.chat.sees(world.owner, "Commands now run in")
        assert world.chat.screen(world.owner).count("gate cannot") == 1
        assert not world.chat.history(world.user)
