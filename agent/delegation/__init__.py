"""Handing tasks to sub-agents, which work side by side within their requester's turn."""
