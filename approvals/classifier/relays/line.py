"""What a line's text says of its relayed calls.

A wrong guess opens nothing: a call that misses its shim has no login, and one that reaches it is
judged by its real arguments. The guess keeps the line in the sandbox, and spares a second card.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from approvals.actions import Effect, Finding
from approvals.classifier.relays.relay import Relay
from approvals.classifier.report import RelayedCall
from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.outline import DECLARATIONS
from approvals.classifier.shell.walk import Step

MAX_FORETOLD = 200
#: What the judge is told of a foretold call.
GUESSED = {"foretold": "yes", "branch": "the current branch"}

#: These start a program from the same PATH, as the same user.
_SAME_PATH = names(
    "sh eval source trap command exec env time timeout nice ionice nohup setsid stdbuf flock "
    "watch xargs parallel find"
)
_LISTS_PROCESSES = names("ps pgrep pidof pstree top lsof ss netstat")
_GIT_NETWORK = names("push pull fetch clone ls-remote")
#: The gate sees a push as addresses and commits, in which other rules might miss their match.
_FOUND_IN_TRANSPORT = ("git force push", "git delete remote branch")
_ASSIGNED = re.compile(r"\w+(?=\+?=)")


class Line:
    def __init__(self, calls: Sequence[Call], relays: Mapping[str, Relay], pushes_nearby: bool):
        """`calls` are those that the line starts on this machine."""
        self._relays = relays
        self._pushes_nearby = pushes_nearby
        calls = calls if relays else ()
        self._variables = {name for call in calls for name in _assigned(call)}
        # `kill $(pgrep x)` finds the machine's processes, and must signal them there.
        self._kills = any(call.program == "kill" for call in calls)
        self._same_path = "PATH" not in self._variables and not any(map(_resets_path, calls))

    def is_relayed(self, call: Call) -> bool:
        """Whether a shim would take the call, so that it is no reason to leave the sandbox."""
        relay = self._relays.get(call.words[0]) if call.words else None
        return not (
            relay is None
            or call.context.remote
            or not _SAME_PATH.issuperset(call.context.launchers)
            or relay.steered_by(self._variables)
            or (self._kills and relay.program in _LISTS_PROCESSES)
            or (relay.program == "git" and call.verb not in _GIT_NETWORK)
        )

    def foretold(
        self, steps: Sequence[Step], findings: Sequence[Sequence[Finding]]
    ) -> tuple[RelayedCall, ...]:
        """Each call that the gate would judge, with the findings that its own card may carry."""
        found: dict[tuple[tuple[str, ...], str], list[Finding]] = {}
        unsure = set()
        written: dict[str, set[str]] = {}
        latest: list[Finding] = []
        for step, own in zip(steps, findings, strict=True) if self._relays else ():
            asks = [each for each in own if each.effect is Effect.ASK]
            call = next(filter(self._is_judged, step.calls), None)
            if call and set(call.words) < written.setdefault(step.text, set(call.words)):
                continue  # The same call, tried as if an unknown word were empty.
            if call:
                key = tuple(map(str, call.words)), call.context.directories[0]
                latest = found.setdefault(key, [])
                if call.program == "git":
                    asks = [each for each in asks if each.rule.startswith(_FOUND_IN_TRANSPORT)]
                if not self._surely_relayed(call, step):
                    unsure.add(key)
            elif not all(each.context.remote for each in step.calls):
                latest = []  # Otherwise it is in the script that the call runs in a container.
            latest += asks
        calls = [
            RelayedCall(*key, () if key in unsure else tuple(carried), sure=key not in unsure)
            for key, carried in found.items()
        ]
        return tuple(calls[:MAX_FORETOLD])

    def _is_judged(self, call: Call) -> bool:
        if not self.is_relayed(call) or self._relays[call.words[0]].is_local(call.args):
            return False
        # Only git's transport is relayed, and that of a fetch is a read whatever its options.
        return call.words[0] != "git" or (call.verb == "push" and not self._pushes_nearby)

    def _surely_relayed(self, call: Call, step: Step) -> bool:
        """Also, no finding may be about a redirection, which the shell does before any card."""
        targets = {each.target for one in step.calls for each in one.redirects if each.is_file}
        uses = (use for one in step.calls for use in one.accesses)
        reconfigured = call.program == "git" and (
            call.has("-c", "--config-env", "--exec-path")
            or any(name.startswith("GIT_") for name in self._variables)
        )
        guarded = any(use.zones for use in uses if use.word in targets)
        return self._same_path and not reconfigured and not guarded


def _assigned(call: Call) -> Iterator[str]:
    declared = call.args if call.program in DECLARATIONS else ()
    for word in (*call.context.assignments, *declared):
        if name := _ASSIGNED.match(word):
            yield name[0]


def _resets_path(call: Call) -> bool:
    if call.program in ("env", "command", "exec"):
        return bool(call.leading()[0]) or call.args[:1] == ["-"]
    return call.program == "hash" or (call.program == "unset" and "PATH" in call.args)
