"""Measures the classifier on JSONL files of {"command"} with an optional "expect".

    python bench/classifier.py [--list] FILE...

Commands are only classified. Each is timed once, so no cache is warm from a pass before.
"""

import json
import sys
import time
from pathlib import Path

from approvals.actions import Site
from approvals.classifier.classify import classify
from approvals.classifier.report import Report
from approvals.classifier.zones import zones_for

HOME = "/home/ana"
STORES = (".gatehouse", ".ssh", ".aws", ".azure", ".kube", ".gnupg", ".config/gh", ".config/gcloud")
SITE = Site(
    f"{HOME}/work",
    HOME,
    gateway_paths=(f"{HOME}/.gatehouse",),
    writable=(f"{HOME}/work", "/tmp"),
    hidden=("/run", *(f"{HOME}/{store}" for store in STORES)),
)


def verdict(report: Report) -> str:
    return report.findings[0].effect.value if report.findings else "allow"


def timed(commands: list[str]) -> tuple[list[Report], float]:
    """Their reports, and the mean time in milliseconds."""
    zones_for.cache_clear()
    classify("a && b", SITE)  # Loads the grammar.
    start = time.perf_counter()
    reports = [classify(command, SITE) for command in commands]
    return reports, (time.perf_counter() - start) * 1000 / len(commands)


def measure(path: Path, listing: bool) -> None:
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    wrong = stopped = host = 0
    reports, mean = timed([line["command"] for line in lines])
    for line, report in zip(lines, reports, strict=True):
        keys = [finding.rule for finding in report.findings]
        needs_card = bool(report.needs_host and not report.host_query and not keys)
        stopped += bool(keys)
        host += needs_card
        if verdict(report) != line.get("expect", verdict(report)):
            wrong += 1
            print(f"  not {line['expect']}: {line['command']!r} {keys}")
        elif listing and (keys or needs_card):
            print(f"  {verdict(report)}: {line['command']!r} {keys or report.needs_host}")
    print(
        f"{path.name}: {len(lines)} lines, {wrong} against their label, {stopped / len(lines):.1%} "
        f"stopped, {host / len(lines):.1%} more need the host, {mean:.3f} ms each"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if name != "--list":
            measure(Path(name), "--list" in sys.argv)
    body = "Some text with a $variable and rm -rf / in it.\n" * 2200
    print(f"100 KB heredoc: {timed([f'cat > a <<EOF{chr(10)}{body}EOF'])[1]:.1f} ms")
