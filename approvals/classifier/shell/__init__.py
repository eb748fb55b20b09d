"""Reads shell text as bash would, and finds every program that it would start."""
