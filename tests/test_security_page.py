"""The sizes in SECURITY.md are true. Run as a module, this brings them up to date."""

import re

import pytest

from tests.support import ROOT

PAGE = ROOT / "SECURITY.md"
ROW = re.compile(r"^\| `([\w/]+(?:/|\.py))` \| ([\d,]+) \|", re.MULTILINE)
TOTAL = re.compile(r"Together they are ([\d,]+) lines")


def lines_in(name):
    files = (ROOT / name).rglob("*.py") if name.endswith("/") else [ROOT / name]
    return sum(path.read_bytes().count(b"\n") for path in files)


def total(text):
    return sum(lines_in(name) for name, _ in ROW.findall(text) if name.endswith(".py"))


def test_each_size_is_near_the_truth():
    text = PAGE.read_text()
    stated = {name: int(lines.replace(",", "")) for name, lines in ROW.findall(text)}
    true = {name: lines_in(name) for name in stated}
    stated["all"], true["all"] = int(TOTAL.search(text)[1].replace(",", "")), total(text)
    assert "approvals/decision.py" in stated
    assert stated == pytest.approx(true, rel=0.1, abs=20), "run `make manual`"


if __name__ == "__main__":
    text = ROW.sub(lambda row: f"| `{row[1]}` | {lines_in(row[1]):,} |", PAGE.read_text())
    PAGE.write_text(TOTAL.sub(f"Together they are {total(text):,} lines", text))
