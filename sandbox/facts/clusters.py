"""Which cluster and namespace kubectl or helm would use.

The sandbox hides the kubeconfig, so the gateway reads it, as data. Only the context's name, its
server's host and its namespace come out, and no credential plugin runs.
"""

import os
from typing import Any
from urllib.parse import urlsplit

import yaml

from approvals.card_facts import Fact
from sandbox.files import fileops

_MAX_BYTES = 2**20


def cluster(paths: str, context: str, namespace: str) -> Fact:
    """Blocks. `paths` is as in KUBECONFIG. A `namespace` of `*` stands for all."""
    try:
        files = [_load(path) for path in paths.split(":") if os.path.isfile(path)]
        context = context or next(filter(None, (f.get("current-context") for f in files)), "")
        chosen = _named(files, "context", context)
        server = urlsplit(_named(files, "cluster", chosen.get("cluster")).get("server", ""))
    except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError):
        return Fact("Cluster", "the kubeconfig cannot be read", missing=True)
    if not chosen:
        why = f"has no context {context}" if context else "names no current context"
        return Fact("Cluster", f"the kubeconfig {why}", missing=True)
    namespace = namespace or chosen.get("namespace") or "default"
    where = "ALL namespaces" if namespace == "*" else f"namespace {namespace}"
    return Fact("Cluster", f"{context} ({server.netloc.rpartition('@')[2]}), {where}")


def _load(path: str) -> dict[str, Any]:
    return dict(yaml.safe_load(fileops.read(os.path.realpath(path), _MAX_BYTES)) or {})


def _named(files: list[dict[str, Any]], kind: str, name: object) -> dict[str, Any]:
    """As kubectl merges them, the first file to have the name wins."""
    entries = (entry for file in files for entry in file.get(f"{kind}s") or ())
    return dict(next((each.get(kind) for each in entries if each.get("name") == name), {}))
