"""What an action holds: the shell parser, the rules and the operator's patterns."""
