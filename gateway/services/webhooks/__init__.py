"""Signed deliveries that start a run or send a message."""
