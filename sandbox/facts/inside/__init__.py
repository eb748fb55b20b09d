"""The program that looks, in a read-only sandbox. It imports only the standard library."""
