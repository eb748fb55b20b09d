"""The built-in relays. Each rule carries examples, which a test holds it to."""

from approvals.classifier.relays.tables import forges

BUILT_IN = {relay.program: relay for family in (forges,) for relay in family.RELAYS}
