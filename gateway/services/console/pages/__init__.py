"""One `Page` to a module. `gateway/app.py` lists them."""
