"""Refusals name the near name and the unit, and times are on the clock that `timezone` names."""

import json
import re
import time

import click
import pytest
from click.testing import CliRunner

from agent.models.providers import PROVIDERS
from approvals.actions import Site
from approvals.classifier.classify import classify
from core import times
from core.config import manual
from core.config.source import load
from core.errors import ConfigError
from gatehouse.commands import audit as audit_command
from gatehouse.commands import config, logs, send
from gatehouse.listing import local_time
from gatehouse.onboarding import model

NOON = 1_930_392_000  # 2031-03-04 12:00 UTC


@pytest.fixture
def run(home):
    def invoke(command, *args, **more):
        return CliRunner().invoke(command, args, env={"GATEHOUSE_HOME": str(home.path)}, **more)

    return invoke


@pytest.mark.parametrize(
    ("text", "meant", "passes"),
    [
        ("model: {provider: opnrouter}", "openrouter", False),
        ("model: {provider: kimi-codng}", "kimi-coding", False),
        ("model: {provider: cluade}", "anthropic", False),
        ("fallback_providers: [{provider: antropic}]", "anthropic", False),
        ("auxiliary: {vision: {provider: gemni}}", "gemini", False),
        ("{providers: {office: {base_url: x}}, model: {provider: ofice}}", "office", False),
        ("timezone: Europe/Lundon", "Europe/London", False),
        ("timezone: Tokyo", "Asia/Tokyo", False),
        ("web: {backend: tavilly}", "tavily", False),
        ("web: {search_backend: barve}", "brave", False),
        ("model: {provider: olama, base_url: 'http://127.0.0.1:1'}", "ollama", True),
        ("security: {acked_advisories: [litelm-2026-03]}", "litellm-2026-03", True),
        ("terminal: {docker_network: flase}", "false", True),
        ("mcp_servers: {a: {url: 'http://a.example', auth: oath}}", "oauth", True),
        ("gateway: {owners: ['telgram:1']}", "telegram", True),
    ],
)
def test_a_misspelt_value_gets_the_near_name(home, run, text, meant, passes):
    home.config.write_text(text)
    report = json.loads(run(config.check, "--json").stdout)
    assert report["ok"] == passes
    assert f"id you mean `{meant}`?" in report["error"] + "".join(report["warnings"])


@pytest.mark.parametrize(
    "text",
    [
        "model: {provider: OpenRouter}",
        "model: {provider: vllm, base_url: 'http://127.0.0.1:1'}",
        "fallback_providers: [{provider: openai-codex}]",
        "web: {backend: firecrawl, search_backend: Brave-free}",
        "terminal: {docker_network: builds}",
    ],
)
def test_what_is_no_slip_still_passes(home, run, text):
    home.config.write_text(text)
    report = json.loads(run(config.check, "--json").stdout)
    assert report["ok"] and "you mean" not in "".join(report["warnings"])


@pytest.mark.parametrize(
    ("text", "env", "said"),
    [
        ("approvals: {timeout: 30m}", "", "number of seconds .* For 30m, write 1800."),
        ("", "TERMINAL_TIMEOUT=1h30m", "number of seconds .* For 1h30m, write 5400."),
        ("terminal: {container_memory: 2GB}", "", "of megabytes .* For 2GB, write 2048."),
        ("checkpoints: {keep_days: 2w}", "", "of days .* For 2w, write 14."),
        ("agent: {daily_tokens: 1.5M}", "", "of tokens .* For 1.5M, write 1500000."),
        ("mcp_servers: {a: {command: x, timeout: soon}}", "", r"of seconds over 0 up to 86400\.$"),
    ],
)
def test_a_refused_number_names_its_unit(home, text, env, said):
    home.config.write_text(text)
    home.env.write_text(env)
    with pytest.raises(ConfigError, match=said):
        load(home, {})


def test_only_counts_and_ports_have_no_unit():
    rows = re.findall(r"`([\w.]+)` \| a (?:whole )?number (?!of)", manual.updated(manual.MARKER))
    counts = r"port|max_(processes|turns|repeats|wakes|subagents)|quorum|per_hour|rate_limit"
    assert rows and [key for key in rows if not re.search(f"({counts})$", key)] == []


def test_an_option_names_its_unit(run):
    output = run(send.command, "--wait", "2m", "owners", "hello").output
    assert "Give a number of seconds. For 2m, write 120." in output


def test_lists_filters_and_logs_use_the_time_zone(home, run, monkeypatch):
    monkeypatch.setenv("GATEHOUSE_HOME", str(home.path))
    home.config.write_text("timezone: Asia/Tokyo")
    assert local_time(NOON) == "2031-03-04 21:00:00"
    assert audit_command._moment("2031-03-04T21:00") == NOON
    assert audit_command._moment("2031-03-04T12:00Z") == NOON
    home.logs.mkdir(exist_ok=True)
    line = {"time": "2031-03-04T12:00:00.000+00:00", "level": "info", "event": "began"}
    (home.logs / "gateway.log").write_text(json.dumps(line) + "\n")
    assert run(logs.command).output == "2031-03-04T21:00:00+09:00 info    began\n"


def test_today_is_the_time_zones_own(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON)
    assert times.clock(NOON + 4 * 3600, "Asia/Tokyo") == "05 Mar 01:00 JST"
    assert times.clock(NOON + 4 * 3600, "Europe/Berlin") == "17:00:00 CET"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("find /srv/logs -name '*.gz' -delete", "it changes files named *.gz under /srv/logs"),
        ("find /srv -mtime +3 -exec rm {} +", "it changes files under /srv"),
        ("find /srv -size +1M -print0 | xargs -0 rm", "it changes files under /srv"),
        ("cat list | xargs -I% touch /srv/old-%.txt", "it changes files under /srv"),
        ("rm /srv/a", "it changes /srv/a"),
    ],
)
def test_a_card_names_files_that_a_search_will_find_in_words(command, reason):
    report = classify(command, Site("/w", "/h", writable=("/w",)))
    assert report.needs_host == f"{reason}, outside the workspace"


def test_setup_offers_and_takes_every_provider(home, run):
    step = click.command("step")(lambda: model.interview(home))
    output = run(step, input="deepsek\nskip\n").output
    assert set(PROVIDERS) <= set(re.findall(r"[\w-]+", output.partition("Provider [")[0]))
    assert "Did you mean `deepseek`?" in output
    assert [model.named(name) for name in PROVIDERS] == list(PROVIDERS)
    assert model.named("Grok") == "xai"
