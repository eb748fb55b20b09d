"""Relayed programs: their shims, and the second sandbox in which each meets its login."""
