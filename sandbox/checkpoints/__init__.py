"""Copies of the workspace, so that what a turn changed can be taken back."""
