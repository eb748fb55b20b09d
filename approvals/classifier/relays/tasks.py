"""What Session covers on a relay. The words on the card are also what a grant is compared by."""

import hashlib
import posixpath
import shlex
from collections.abc import Mapping, Sequence

from approvals.classifier.relays import options
from approvals.classifier.relays.relay import Reading, Relay

_MAX_QUOTED = 80  # Characters. A longer call is named by its digest.


def of_write(relay: Relay, reading: Reading, directory: str, known: Mapping[str, str]) -> str:
    """This verb, in the same place. Empty if that place is not known."""
    if relay.program == "git":
        return _of_push(reading, directory, known)
    fixed = reading.operands.values() if reading.rule.session == "operands" else ()
    task = f"any {_quoted([relay.program, *reading.verb, *fixed])}"
    if reading.rule.task:
        task = f"{relay.program} {reading.rule.task}" + f" of {_quoted(list(fixed))}" * bool(fixed)
    where = [
        word
        for name in options.words_of(relay.settings.targets)
        for value in reading.values(name)
        for word in filter(None, (name, value))
    ]
    if where:
        task += f" with {_quoted(where)}"
    if relay.settings.by_folder:
        task += f" from {directory}"
    return task + _server(known)


def of_one_call(relay: Relay, args: Sequence[str], directory: str, known: Mapping[str, str]) -> str:
    """Where no rule says which arguments are harmless to vary, none may."""
    if relay.program == "git":  # The same words push another branch after a checkout.
        return ""
    return f"exactly {_quoted([relay.program, *args])} from {directory}{_server(known)}"


def _of_push(reading: Reading, directory: str, known: Mapping[str, str]) -> str:
    remote, *refspecs = list(reading.operands.values()) or ["its usual remote"]
    named = (each.rpartition(":")[2].removeprefix("refs/heads/") for each in refspecs or ["HEAD"])
    branches = {known.get("branch", "") if each in ("HEAD", "@") else each for each in named}
    if "" in branches:
        return ""
    task = f"pushes to {' '.join(sorted(branches))} on {_without_password(remote)}"
    if ":" not in remote:  # A remote's name means something only in its own repository.
        task += f" from {posixpath.normpath(posixpath.join(directory, *reading.values('-C')))}"
    return task


def _without_password(address: str) -> str:
    scheme, _, rest = address.partition("://")
    authority, slash, path = rest.partition("/")
    if scheme not in ("http", "https"):
        return address
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"


def _quoted(words: Sequence[str]) -> str:
    text = shlex.join(words)
    if len(text) > _MAX_QUOTED or not text.isprintable():
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
        return f"`{words[0]} …` [{digest}]"
    return f"`{text}`"


def _server(known: Mapping[str, str]) -> str:
    return f" ({known['server']})" if known.get("server") else ""
