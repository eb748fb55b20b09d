"""The manual agrees with the code."""

import pkgutil
import re
import shlex

import pytest

from core.config.relays import NEW_HOME
from core.config.source import ConfigSource
from gatehouse import manual
from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_line_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == manual.page(), "run `make manual`"


def test_the_table_of_limits_is_the_codes():
    rows = re.findall(r"\| ([\d,]+) \| .* \| `(.*)` \|", (ROOT / "docs/limits.md").read_text())
    assert len(rows) > 40
    assert {name: limit for limit, name in rows} == {
        name: f"{pkgutil.resolve_name(name):,}" for _, name in rows
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_upgrade_steps_give_an_old_home_the_settings_of_a_new_one(home):
    home.config.write_text("terminal:\n  timeout: 7\n")
    page = (ROOT / "docs/upgrading.md").read_text()
    for words in re.findall(r"^gatehouse (config set .*(?:\n  .*)*)", page, re.MULTILINE):
        assert cli(home, *shlex.split(words)).returncode == 0
    terminal = ConfigSource(home).current.terminal
    assert (terminal.network, tuple(terminal.relays), terminal.timeout) == ("ask", NEW_HOME, 7)
