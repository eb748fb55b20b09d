"""Real programs behind the gate, with no proxy variable. With their hosts listed, none asks."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from glob import glob
from pathlib import Path

import pytest
from aiohttp import web

from tests.network.judge import behind_gate
from tests.network.lab import PRIVATE, PUBLIC, SYSTEM_BUNDLE, authority
from tests.support import program, until

pytestmark = pytest.mark.slow

VALUE = "the-real-token-5f1c"
HOSTS = ("shop.test", "pypi.test", "npm.test", "git.test", "git.test:22", "db.test:5432")


@pytest.fixture(params=["untouched", "with a secret"])
def secret(request):
    """With one, the gate ends the TLS, and programs must trust it with no help from the test."""
    return request.param == "with a secret"


@pytest.fixture
async def box(lab, home, request):
    # These carry their own authorities, and must be told of the lab's as of any company's.
    env = dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), SYSTEM_BUNDLE)
    terminal = {"env_passthrough": list(env)}
    if "secret" in request.fixturenames and request.getfixturevalue("secret"):
        env, terminal = {"SHOP_TOKEN": VALUE}, {"secrets": {"SHOP_TOKEN": {"hosts": HOSTS[:4]}}}
    terminal["readable"] = [str(Path(program(name)).resolve()) for name in ("uv", "go-fetch")]
    async with behind_gate(home, *HOSTS, env=env, terminal=terminal) as box:
        yield box
        assert all(card.secrets for card in box.judge.cards) and not box.judge.blocks


def answer(body, kind="application/octet-stream"):
    async def handler(request):
        return web.Response(body=body, content_type=kind)

    return handler


def real(name):
    return Path(program(name)).resolve()


def got_the_value(lab):
    basic = base64.b64encode(f"ana:{VALUE}".encode()).decode()
    logins = {request.headers.get("Authorization") for request in lab.requests}
    return bool(logins & {f"Bearer {VALUE}", f"Basic {basic}"})


async def test_curl_node_and_go_fetch_a_page(box, lab, secret):
    script = """fetch("https://shop.test/node", {headers: {Authorization: "Bearer " +
        process.env.SHOP_TOKEN}}).then(r => r.text()).then(console.log)"""
    for name, command in {
        "curl": 'curl -sS -H "Authorization: Bearer $SHOP_TOKEN" https://shop.test/curl',
        "node": f"{program('node')} -e '{script}'",
        "go": f"{real('go-fetch')} https://shop.test/go",
    }.items():
        lab.requests.clear()
        assert await box.output(command) == f"content of shop.test/{name}"
        assert got_the_value(lab) == secret


async def test_pip_and_uv_install_a_package(box, lab, secret):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as files:
        files.writestr("tiny.py", "print('tiny works')")
        files.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        files.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("tiny-1.dist-info/RECORD", "")
    name = "tiny-1-py3-none-any.whl"
    lab.routes["/simple/tiny/"] = answer(f'<a href="/{name}">{name}</a>'.encode(), "text/html")
    lab.routes[f"/{name}"] = answer(wheel.getvalue())
    for number, installer in enumerate(
        (
            f"{sys.executable} -m pip install --disable-pip-version-check",
            f"{real('uv')} pip install --no-config --python {sys.executable}",
        )
    ):
        lab.requests.clear()
        index = "https://ana:${SHOP_TOKEN-none}@pypi.test/simple"
        await box.output(f"PIP_CONFIG_FILE=/dev/null {installer} --target {number} -i {index} tiny")
        assert await box.output(f"{sys.executable} {number}/tiny.py") == "tiny works"
        assert got_the_value(lab) == secret


async def test_npm_installs_a_package(box, lab, secret):
    about = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as files:
        entry, text = tarfile.TarInfo("package/package.json"), json.dumps(about).encode()
        entry.size = len(text)
        files.addfile(entry, io.BytesIO(text))
    versions = {"1.0.0": {**about, "dist": {"tarball": "https://npm.test/tiny.tgz"}}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    lab.routes["/tiny"] = answer(json.dumps(listing).encode(), "application/json")
    lab.routes["/tiny.tgz"] = answer(packed.getvalue())
    await box.output(
        f"{program('npm')} install --prefix . --no-audit --no-update-notifier tiny "
        "--registry https://npm.test/ --//npm.test/:_authToken=${SHOP_TOKEN-none}"
    )
    assert (box.workspace.root / "node_modules/tiny/package.json").read_bytes() == text
    assert got_the_value(lab) == secret


@pytest.fixture
def repository(tmp_path):
    git = [program("git"), "-C", tmp_path / "origin", "-c", "user.name=A", "-c", "user.email=a@b"]
    (tmp_path / "origin").mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "The first", "--allow-empty"], check=True)
    return tmp_path / "origin"


async def test_git_clones_over_https(box, lab, secret, repository):
    async def smart(request):
        if "Authorization" not in request.headers:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Basic"})
        first = request.method == "GET"
        argv = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * first, repository]
        body = subprocess.run(argv, input=await request.read(), capture_output=True).stdout
        kind = f"application/x-git-upload-pack-{'advertisement' if first else 'result'}"
        head = b"001e# service=git-upload-pack\n0000" * first
        return web.Response(body=head + body, content_type=kind)

    lab.routes["/app/"], box.judge.answer = smart, True
    await box.output("git clone -q https://ana:${SHOP_TOKEN-none}@git.test/app")
    assert await box.output("git -C app log --format=%s") == "The first"
    assert got_the_value(lab) == secret
    asked = [(card.method, card.path) for card in box.judge.cards]
    assert asked == [("POST", "/app/git-upload-pack")] * secret


def listens(address, port):
    with socket.socket() as probe:
        return not probe.connect_ex((address, port))


async def test_git_clones_over_ssh(box, lab, repository, tmp_path):
    await box.output("ssh-keygen -q -t ed25519 -N '' -f key")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "host"])
    os.makedirs("/run/sshd", exist_ok=True)
    options = {
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": box.workspace.root / "key.pub",
        "ForceCommand": f"git upload-pack {repository}",
        "PidFile": "none",
        "StrictModes": "no",
        "UsePAM": "yes",  # Without it, an account that has no password counts as locked.
    }
    words = [f"-o{name}={value}" for name, value in options.items()]
    lab.start(program("sshd"), "-D", "-e", "-f", os.devnull, *words)
    await until(lambda: listens(PUBLIC, 22))
    (box.workspace.root / "known").write_text(f"git.test {(tmp_path / 'host.pub').read_text()}")
    ssh = "ssh -F none -i key -o UserKnownHostsFile=known -o BatchMode=yes"
    await box.output(f"GIT_SSH_COMMAND='{ssh}' git clone -q root@git.test:app")
    assert await box.output("git -C app log --format=%s") == "The first"


async def test_psql_queries_a_private_database_with_and_without_tls(box, lab):
    folders = glob("/usr/lib/postgresql/*/bin") or pytest.skip("PostgreSQL is not installed")
    programs, data = Path(max(folders)), Path(tempfile.mkdtemp())
    lab.cleanup.callback(shutil.rmtree, data)
    shutil.chown(data, "nobody")
    how = {"user": "nobody", "cwd": "/", "stdout": subprocess.DEVNULL}
    subprocess.run([programs / "initdb", "-N", "-U", "ana", data], check=True, **how)
    (data / "pg_hba.conf").write_text("host all all 0.0.0.0/0 trust\n")
    issued = authority().issue_cert("db.test")
    for name, pem in (("crt", issued.cert_chain_pems[0]), ("key", issued.private_key_pem)):
        pem.write_to_path(file := data / f"server.{name}")
        shutil.chown(file, "nobody")
        file.chmod(0o600)
    lab.start(programs / "postgres", "-D", data, "-F", "-l", "-h", "*", "-k", "", **how)
    lab.names["db.test"] = PRIVATE
    ready = [programs / "pg_isready", "-q", "-h", PRIVATE]
    await until(lambda: not subprocess.run(ready).returncode)
    query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    for mode, secure in (("disable", "f"), (f"verify-full sslrootcert={SYSTEM_BUNDLE}", "t")):
        login = f"host=db.test user=ana dbname=postgres sslmode={mode}"
        assert await box.output(f"{programs}/psql -XAt '{login}' -c '{query}'") == secure


async def test_a_websocket_carries_messages_both_ways(box, lab, secret):
    async def shout(request):
        await (channel := web.WebSocketResponse()).prepare(request)
        await channel.send_str("hello")
        await channel.send_str((await channel.receive_str()).upper())
        await channel.close()
        return channel

    lab.routes["/ws"] = shout
    script = """
from websockets.sync.client import connect
for scheme in ("ws", "wss"):
    with connect(scheme + "://shop.test/ws") as channel:
        channel.send(channel.recv() + " " + scheme); print(channel.recv())
"""
    assert await box.output(f"{sys.executable} -c '{script}'") == "HELLO WS\nHELLO WSS"


async def test_a_dev_server_is_started_tested_and_opened_in_a_browser(box):
    from playwright.async_api import async_playwright

    script = """require("http").createServer((_, page) => page.end("<h1>It works</h1>"))
        .listen(5173, "localhost")"""
    grant = box.grant(f"{program('node')} -e '{script}'", background=True)
    await box.backends.launch(grant, box.workspace, timeout=None)
    await box.until("curl -sS localhost:5173 | grep 'It works'")
    await until(lambda: listens("127.0.0.1", 5173))
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=program("chromium"))
        page = await browser.new_page()
        await page.goto("http://localhost:5173/")
        assert await page.inner_text("h1") == "It works"
        await browser.close()
