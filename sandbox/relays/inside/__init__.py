"""What runs inside a sandbox. Every call waits for its imports, so it has hardly any."""
