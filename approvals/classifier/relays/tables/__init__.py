"""The built-in relays. Each rule carries examples, which a test holds it to."""

from approvals.classifier.relays.tables import (
    clouds,
    clusters,
    containers,
    git,
    github,
    gitlab,
    machine,
)

_FAMILIES = (github, gitlab, git, clusters, containers, machine, clouds)
BUILT_IN = {relay.program: relay for family in _FAMILIES for relay in family.RELAYS}
