"""Where things run: backends, the environment filter and the guards."""
