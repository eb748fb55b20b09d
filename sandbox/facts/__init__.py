"""Looking at what an action would touch, for its card."""
