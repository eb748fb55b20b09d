"""The web console. Only `door`, `address` and `links` load before someone visits it."""
