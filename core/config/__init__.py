"""Typed settings from `config.yaml`, `.env` and the environment."""
