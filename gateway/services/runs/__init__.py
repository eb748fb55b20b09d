"""Durable turns that nobody watches, for jobs and webhooks alike."""
