"""Relayed programs: their rules, the judge of one call, and what a line holds of them."""
