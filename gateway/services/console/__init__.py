"""The web console. Its pages and templates load only when someone first asks for one."""
