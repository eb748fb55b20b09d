"""How a running gateway is doing, for its operator, its supervisor and their monitoring."""
