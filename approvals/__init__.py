"""What may run: the shell parser, rules, gate, broker and grants."""
