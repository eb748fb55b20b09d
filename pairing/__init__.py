"""One-time codes that admit a stranger once an owner agrees."""
