"""A chat in the terminal, or through pipes."""

from adapters.terminal.adapter import TerminalAdapter

__all__ = ["TerminalAdapter"]
