"""The folder that stands in for /tmp, where a sandbox has mounts of its own."""

from sandbox.base.folders import within
from sandbox.base.view import View


def behind(view: View, path: str) -> str:
    """Where a path in the sandbox really is."""
    shown = [rule for rule, access in view.rules.items() if access and within(rule, ["/tmp"])]
    if within(path, ["/tmp"]) and not within(path, shown):
        return view.temporary + path.removeprefix("/tmp")
    return path
