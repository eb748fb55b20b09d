"""Short ways to write a rule, and the one that most programs share."""

from functools import partial

from core.config.relays import VerbSettings

read = partial(VerbSettings, does="read")
write = partial(VerbSettings, does="write")
destroy = partial(VerbSettings, does="destroy")
credential = partial(VerbSettings, does="credential")
elsewhere = partial(VerbSettings, does="elsewhere")
unknown = partial(VerbSettings, does="unknown")
local = partial(VerbSettings, does="local")


def help_of(program: str, flags: str = "--help|--version") -> VerbSettings:
    """Only words before the flag, so that it can't be the value of an option."""
    return local(shape=rf"(?: [a-z][\w-]*)* (?:{flags})", examples=f"{program} --help")
