"""Second opinions on a command: tirith and the risk model."""
