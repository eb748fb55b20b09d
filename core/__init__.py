"""Shared values, config, the store, the audit log, redaction and logging."""
