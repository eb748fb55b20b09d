"""Hooks that put Claude Code, Codex and Gemini behind the gate."""
