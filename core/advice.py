"""Advice that names a command must act on the home that it is about."""

import re

from core.home import Home

# After a backtick, a bracket or a colon. `profile` and `update` act on every profile anyway.
_COMMAND = re.compile(r"(`|\(|: )gatehouse (?=[a-z])(?!profile\b|update\b|home\b)")


def for_profile(text: str, home: Home) -> str:
    """Without this, a profile's "run `gatehouse restore`" would replace the default profile."""
    if home.path == home.root:
        return text
    return _COMMAND.sub(lambda found: f"{found[1]}gatehouse --profile {home.profile} ", text)
