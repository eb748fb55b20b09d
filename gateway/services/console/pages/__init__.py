"""One module for each page. Its `ROUTES` are reached only with a session."""
