"""Answers that last: Session, Always, the allowlist and a job's grants."""
