"""People on three platforms use the real gateway while it is killed and starved."""
