"""The settings that the daemon last ran with, so that an edit made while it was down shows."""

import json

from core.config.changes import Change, since, snapshot
from core.config.schema import Config
from core.database import Db
from gateway.delivery import adapter_state

_SHELF, _KEY = "(gateway)", "policy"  # Kept beside the adapters' state, under no platform's name.


def remember(db: Db, config: Config) -> None:
    adapter_state.remember(db, _SHELF, _KEY, json.dumps(snapshot(config)))


def changes(db: Db, config: Config) -> Change:
    """None at the very first start."""
    stored = adapter_state.recall(db, _SHELF, _KEY).get(_KEY)
    return since(json.loads(stored), config) if stored else Change()
