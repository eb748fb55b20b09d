"""The values that every backend shares."""
