import asyncio
import json
import logging
import re
import threading

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

from core import log_outputs, logs
from core.config.editing import set_env
from core.config.schema import Config
from core.config.source import ConfigSource, load
from core.redaction import MASK, is_gateway_secret, mask, mask_known
from tests.support import GATEHOUSE, clean_env

PEM = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----"
HALF = "no/prefix+at-all-here"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("x {} y", "ghp_" + "aB3" * 12),
        ("{}", "sk-proj-" + "aB3" * 9),
        ("{}", "xoxb-1234567890-abcDEF"),
        ("https://host/bot123456:{}/getMe", "aB3" * 12),
        ("Authorization: Bearer {}", "abc123def"),
        ("postgres://me:{}@db/x", "hunter2"),
        ("DB_PASSWORD={} run", "swordfish"),
        ('{{"api_key": "{}"}}', "abc123XYZ"),
        (PEM, "MIIEvQ" * 10 + "\nAbc="),
    ],
)
def test_known_shapes_are_masked(form, secret):
    assert mask(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "TOKEN=$(rm -rf x)",
        "password='a'; rm x",
        "SECRET=shutdown; $SECRET",
        "rm -r token=/etc",
        "flock token: python3",
        PEM.format("rm -rf x"),
        PEM.format("/" * 60 + "sbin/reboot"),
        "connect(password=password, api_key=config.api_key, max_tokens=4096)",
        "token = read_token()\nsorted(x, key=len)\ndef f(secret: bytes): ...",
    ],
)
def test_commands_and_code_stay_readable(text):
    assert mask(text) == text


@given(st.lists(st.sampled_from(["TOKEN=", "Bearer ", "Abc123", "://a:", "@", *"$(`;|&> '\"\n"])))
def test_shell_syntax_is_never_masked(parts):
    syntax = re.compile(r"[$(`;|&>\s'\"]")
    assert syntax.findall(mask("".join(parts))) == syntax.findall("".join(parts))


def test_configured_secrets_are_masked_even_with_shapes_off_or_once_replaced(home):
    home.config.write_text("security: {redact_secrets: false}")
    set_env(home, "TELEGRAM_BOT_TOKEN", f"12:{HALF}")
    source = ConfigSource(home, {})
    set_env(home, "TELEGRAM_BOT_TOKEN", "13:another-token")
    text = f"{HALF} no%2Fprefix%2Bat-all-here 13:another-token token=abc123"
    expected = f"{MASK} {MASK} {MASK} token=abc123"
    assert mask(text, source.current) == mask_known(text, source.current) == expected


def test_the_gateways_own_secrets_are_told_from_the_users(home):
    home.config.write_text("providers: {mine: {key_env: MINE}}")
    env = {"OPENAI_API_KEY": HALF, "COPY": HALF, "MINE": "m", "GITHUB_TOKEN": "x" * 20, "A": "b"}
    config = load(home, env)
    assert [n for n in env if is_gateway_secret(n, config)] == ["OPENAI_API_KEY", "COPY", "MINE"]


@pytest.fixture
def log(home, monkeypatch):
    monkeypatch.setattr(log_outputs, "MAX_FILE_BYTES", 4000)
    before = structlog.get_config()
    environ = {"OPENAI_API_KEY": HALF, "GATEHOUSE_LOG_LEVEL": "debug"}
    logs.setup(ConfigSource(home, environ), to_stderr=False)
    yield structlog.get_logger()
    logs.close()
    structlog.configure(**before)


def test_logs_hold_no_secret_and_no_library_chatter(home, log):
    log.debug("seen", nested={"url": [HALF]})
    logging.getLogger("httpx").info("a message body")
    logging.getLogger("httpx").warning("failed %s", HALF)
    try:
        raise ValueError(HALF)
    except ValueError:
        log.exception("broke")
    logs.close()
    path = home.logs / "gateway.log"
    first, second, third = map(json.loads, path.read_text().splitlines())
    assert (first["nested"], second["event"]) == ({"url": [MASK]}, f"failed {MASK}")
    assert third["exception"].endswith(f"ValueError: {MASK}\n")
    assert path.stat().st_mode & 0o777 == 0o600


def test_lines_over_the_bound_are_counted_and_a_faulty_value_ends_nothing(home, log, monkeypatch):
    reached, go_on = threading.Event(), threading.Event()

    class Faulty:
        def __str__(self):
            reached.set()
            go_on.wait()
            raise KeyError

    monkeypatch.setattr(logs, "MAX_WAITING", 4)
    monkeypatch.setattr("_pytest.logging.LogCaptureHandler.emit", lambda *_: None)  # It raises.
    log.info("first", value=Faulty())
    reached.wait()
    for _ in range(7):
        logging.getLogger("library").warning("%d", HALF)
    go_on.set()
    logs.close()
    lines = [json.loads(line) for line in (home.logs / "gateway.log").read_text().splitlines()]
    assert lines[0]["lost"] == "KeyError"
    assert [line["logger"] for line in lines if line["event"] == "%d"] == ["library"] * 4
    assert [line["count"] for line in lines if line["event"] == "log lines dropped"] == [3]


async def test_following_a_log_carries_on_after_it_rotates(home, log):
    follower = await asyncio.create_subprocess_exec(
        *GATEHOUSE, "logs", "-f", env=clean_env(home), stdout=asyncio.subprocess.PIPE
    )
    try:
        for number in range(3):
            log.info("line", number=number, filler="x" * 3000)
            assert f"line number={number}".encode() in await follower.stdout.readline()
    finally:
        follower.kill()
        await follower.wait()
    assert (home.logs / "gateway.log.2").exists()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("mysql -pHunter2 shop", "mysql -p[REDACTED] shop"),
        ("mysqldump -u root --host=db -p'Hunter2'", "mysqldump -u root --host=db -p'[REDACTED]'"),
        ("mysql -u root -p shop", "mysql -u root -p shop"),
        ("sudo -u mysql cp -prf a b", "sudo -u mysql cp -prf a b"),
    ],
)
def test_a_password_attached_to_a_mysql_option_is_masked(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize("platform", Config().platforms.__struct_fields__)
def test_a_secret_named_for_any_built_in_platform_is_the_gateways_own(platform):
    assert is_gateway_secret(f"{platform.upper()}_SIGNING_SECRET", Config())
    assert not is_gateway_secret(f"MY_{platform.upper()}_SIGNING_SECRET", Config())
