"""Model clients, the turn loop and the tools."""
