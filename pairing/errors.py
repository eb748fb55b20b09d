"""Why a pairing request could not be decided. No message repeats the code."""

from core.errors import GatehouseError


class PairingError(GatehouseError):
    """Nobody was paired."""


class WrongCode(PairingError):
    """No request has this code or id."""


class ExpiredCode(PairingError):
    """The request ran out of time."""


class AlreadyDecided(PairingError):
    """The request was approved, rejected or withdrawn before."""


class LockedOut(PairingError):
    """Too many wrong codes were tried on this platform."""
