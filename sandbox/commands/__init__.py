"""One run of a command: its environment, its shell, its output and its outcome."""
