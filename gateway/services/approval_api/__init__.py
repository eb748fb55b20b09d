"""The approval API: outside programs ask, and the same people answer."""
