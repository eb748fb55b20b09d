"""The command line, and the few Python names offered to other programs."""
