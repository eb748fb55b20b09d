"""From an event to a turn: intake, routing, conversations and slash commands."""
