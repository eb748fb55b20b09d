"""One module per command. Each offers its click command as `command`."""

#: Lets an argument start with a dash. With `-h` known, "- the list" would print help and succeed.
TAKES_ANY_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
