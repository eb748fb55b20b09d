"""Translation between each platform's wire format and the values in `core`."""
