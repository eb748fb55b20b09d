"""Gathers a card's facts: what the action would touch, and what the person and the model said."""

import re
from collections.abc import Iterator

import structlog
from msgspec import structs

from agent import history
from agent.arguments import meant, or_empty
from agent.models.base import ToolCall
from approvals.actions import FILE_TOOLS, Action, Caller, Kind, Surface
from approvals.card_facts import Fact
from core.config.source import ConfigSource
from core.database import Db
from core.redaction import mask
from core.store import Store
from core.visible import visible, visible_line
from gateway.delivery import inbox
from sandbox.facts.inside.sight import lines_changed
from sandbox.facts.inspector import Inspector

log = structlog.get_logger()
MAX_LINE, MAX_QUOTE = 160, 110  # Characters. More of a text follows the buttons.
MAX_BODY = 8000


class CardFacts:
    """The gate's `Gather`. Its facts are masked and bounded, and are stored with the request."""

    def __init__(self, store: Store, source: ConfigSource, inspector: Inspector) -> None:
        self._store, self._source, self._inspector = store, source, inspector

    async def gather(self, call: str, caller: Caller, action: Action) -> list[Fact]:
        if action.kind is Kind.CONFIRM:
            return []
        facts: list[Fact] = []
        try:
            if action.tool in FILE_TOOLS and re.search(r"(?m)^@@ line", action.detail):
                facts.append(Fact("Change", lines_changed(action.detail)))
            facts += await self._inspector.facts(action, caller)
            if caller.surface is Surface.CLIENT:
                facts += self._quote("The program claims", action.arguments.get("purpose", ""))
            else:
                words, purpose = await self._store.scan(lambda db: _said(db, call, caller))
                facts += self._quote("Their words", words, for_others=True)
                facts += self._quote("The model claims", purpose)
        except Exception:  # Whatever went wrong, the person must still be asked.
            log.exception("a card's facts could not be gathered")
            facts.append(Fact("Facts", "gathering them failed", missing=True))
        return [self._fit(fact) for fact in facts]

    def _quote(self, label: str, text: str, *, for_others: bool = False) -> Iterator[Fact]:
        text = mask(text.strip(), self._source.current)
        if line := " ".join(
            re.sub("[“”]", '"', text).split()
        ):  # So that it cannot end its own quote.
            cut = len(line) > MAX_QUOTE
            shown = f"“{line[:MAX_QUOTE].rstrip()}{'…' * cut}”"
            yield Fact(label, shown, text * cut, quoted=True, for_others=for_others)

    def _fit(self, fact: Fact) -> Fact:
        """Masked before it is cut, since half a secret is not known for one."""
        config = self._source.current
        text, body = visible_line(mask(fact.text, config)), visible(mask(fact.body, config))
        if len(text) > MAX_LINE:
            text, body = f"{text[:MAX_LINE]}…", f"{text}\n{body}".strip()
        if len(body) > MAX_BODY:
            body = f"{body[:MAX_BODY]}\n[{len(body) - MAX_BODY:,} more characters are NOT shown.]"
        return structs.replace(fact, text=text, body=body)


def _said(db: Db, call: str, caller: Caller) -> tuple[str, str]:
    """The message that began this turn, and why the model says it makes the call in hand."""
    words = inbox.text_of(db, caller.turn)
    rows = history.turn_rows(db, history.key_of(caller), caller.turn)
    steps = [at for at, row in enumerate(rows) if row.entry.role == "assistant"]
    if not steps:
        return words, ""
    step, answered = rows[steps[-1]], len(rows) - 1 - steps[-1]
    if not step.entry.calls:  # An outside agent's words, as it turned to a tool.
        return words, step.entry.text
    if answered >= len(step.entry.calls):
        return words, ""
    # A connection or a relayed call may come from a command that still runs in the background.
    earlier = (_arguments(each) for row in rows for each in row.entry.calls)
    if call != history.call_name(caller.strand, step.step, answered) and any(
        arguments.get("background") for arguments in earlier
    ):
        return words, ""
    purpose = _arguments(step.entry.calls[answered]).get("purpose")
    return words, purpose if purpose and isinstance(purpose, str) else step.entry.text


def _arguments(call: ToolCall) -> dict[str, object]:
    return or_empty(meant(call))
