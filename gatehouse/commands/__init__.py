"""One module per command. Each offers its click command as `command`."""
