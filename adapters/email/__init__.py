"""Email, over IMAP and SMTP."""

from adapters.email.adapter import EmailAdapter

__all__ = ["EmailAdapter"]
