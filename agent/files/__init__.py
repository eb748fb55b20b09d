"""The tools that read, search, change and send files."""
