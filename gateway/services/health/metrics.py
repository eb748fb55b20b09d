"""A snapshot in Prometheus's text format. No label holds a person, command, host or message."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway.services.health.report import Health

Labels = TypeVar("Labels", bound=tuple[str, ...])


def render(health: Health) -> bytes:
    return generate_latest(_Collector(health))


@dataclass
class _Collector:
    health: Health

    def collect(self) -> Iterator[Metric]:
        health, counts, platforms = self.health, self.health.counts, self.health.platforms.items()
        yield _family("ready", "1 if no part is failing.", {(): health.ready})
        yield _family("start_time_seconds", "When this run began.", {(): health.started_at})
        yield _family("tasks", "Tasks on the event loop.", {(): health.tasks})
        yield _family("problems", "Parts that are degraded.", {(): len(health.problems)})
        working = {(part.name,): part.state != "failing" for part in health.parts}
        yield _family("part_up", "0 if the part is failing.", working, "part")
        about = "The longest that the event loop has been held up in this run."
        yield _family("event_loop_longest_stall_seconds", about, {(): health.longest_stall})
        yield _family("event_loop_stalls_total", "Of over 100 ms.", {(): health.long_stalls})
        up = {(name,): each.state == "connected" for name, each in platforms}
        yield _family("platform_up", "1 if the platform is receiving.", up, "platform")
        trips = {(name,): each.last_round_trip or 0 for name, each in platforms}
        about = "When the platform last answered; 0 if it has not in this run."
        yield _family("platform_last_round_trip_seconds", about, trips, "platform")
        carried = {(direction,): count for direction, count in health.network_bytes.items()}
        about = "Bytes of the connections that have ended at the network gate."
        yield _family("network_bytes_total", about, carried, "direction")
        if health.store_fault:
            return  # A gap is truer than zeros.
        depths = {("inbox",): counts.inbox, ("outbox",): counts.outbox}
        yield _family("queue_depth", "Events unhandled and replies unsent.", depths, "queue")
        yield _family("open_approvals", "Requests awaiting an answer.", {(): counts.open_approvals})
        yield _family("recent_crashes", "In the last ten minutes.", {(): counts.recent_crashes})
        decisions = {
            (event, outcome): total
            for event, outcomes in counts.decisions.items()
            for outcome, total in outcomes.items()
        }
        yield _family("decisions_total", "Audit log entries.", decisions, "event", "outcome")
        yield _family("model_calls_total", "Answered model calls.", {(): counts.model_calls})
        tokens = {("input",): counts.input_tokens, ("output",): counts.output_tokens}
        yield _family("model_tokens_total", "Tokens used.", tokens, "direction")


def _family(name: str, about: str, samples: Mapping[Labels, float], *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"gatehouse_{name}", about, labels=labels)
    for values, number in samples.items():
        family.add_metric(values, float(number))
    return family
