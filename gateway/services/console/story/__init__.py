"""Reads the audit log as turns and as cards, for the History and Overview pages."""
