"""The event loop's longest stall, with each input at its limit: `python -m bench.stalls`."""
