"""Slack, on slack-bolt in Socket Mode."""

from adapters.slack.adapter import SlackAdapter

__all__ = ["SlackAdapter"]
