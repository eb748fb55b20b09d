"""How the gate and the broker write to the audit log."""

from approvals.actions import Action, Caller, Kind
from core import audit
from core.config.schema import Config
from core.database import Db
from core.redaction import mask


def record(
    db: Db,
    config: Config,
    caller: Caller,
    action: Action,
    outcome: str,
    now: float,
    *,
    event: str = "decision",
    **details: str | int,
) -> None:
    facts = {
        "kind": action.kind.value,
        "tool": action.tool,
        "place": action.place.value,
        "directory": action.directory,
        "relayed": "relay" in action.arguments,
        "name": caller.person.name[:100],
        "role": caller.role.value,
        "surface": caller.surface.value,
        "source": caller.source,
        "turn": caller.turn,
        "agent": caller.agent,
        "command": action.detail if action.kind is Kind.CONNECT else "",
        **details,
    }
    audit.record(
        db,
        event,
        now=now,
        person=caller.person.key,
        conversation=caller.conversation.key,
        subject=mask(action.text, config),
        outcome=outcome,
        rules=action.rules,
        details={
            name: mask(value, config) if isinstance(value, str) else value
            for name, value in facts.items()
            if value or name in ("sent", "received")
        },
    )
