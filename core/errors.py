"""Errors whose text is written for a person: each names the cause and the fix."""


class GatehouseError(Exception):
    exit_status = 1


class ConfigError(GatehouseError):
    exit_status = 78  # EX_CONFIG: tells a supervisor that restarting will not help.


class StoreError(GatehouseError):
    """`state.db` could not be read or written. Nothing of the failed transaction is kept."""
