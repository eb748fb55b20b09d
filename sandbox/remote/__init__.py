"""The backends that run commands somewhere else: a server, a container or a cloud."""
