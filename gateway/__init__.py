"""Authorization, routing, the inbox and outbox, and slash commands."""
