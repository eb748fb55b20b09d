"""Guarded access to files."""
