"""Keeping a runaway command from taking the gateway or the machine down."""
