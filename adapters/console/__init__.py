"""The web console's chat. Its platform is a table in `state.db`, which the Chat page shows."""
