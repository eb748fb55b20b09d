"""Reads its orders from standard input, and prints one line of JSON for each look as it ends."""

import json
import sys
from collections.abc import Callable

from sandbox.facts.inside import discarding, files, repository, scripts
from sandbox.facts.inside.sight import MAX_READ, Seen, Sight, Unknown

_LOOKS: dict[str, Callable[..., Seen]] = {
    "deleted": files.deleted,
    "overwritten": files.overwritten,
    "discarded": discarding.discarded,
    "remote": repository.remote,
    "push": repository.push,
    "script": scripts.script,
    "make": scripts.make,
    "package": scripts.package,
}


def main() -> None:
    orders = json.load(sys.stdin)
    sight = Sight(orders)
    for index, kind, arguments in orders["looks"]:
        answer: dict[str, object]
        try:
            seen = _LOOKS[kind](sight, *arguments)
            answer = seen._replace(body=seen.body[: MAX_READ + 1])._asdict()
        except Unknown as why:
            answer = {"text": str(why), "missing": True}
        except OSError as error:
            answer = {"text": f"it cannot be read: {error.strerror}", "missing": True}
        print(json.dumps({"index": index, **answer}), flush=True)
