"""Who may talk, and in which role."""
