"""Approval cards: who is asked, what they see, and how their answers are read."""
