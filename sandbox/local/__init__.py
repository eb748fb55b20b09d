"""This machine: its sandbox and its host."""
