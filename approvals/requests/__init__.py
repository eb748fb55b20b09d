"""Open questions: a request's states, and the broker that stores them."""
