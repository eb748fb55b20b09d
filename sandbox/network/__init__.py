"""Where the gateway and its commands may connect."""
