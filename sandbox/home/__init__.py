"""The home folder of sandboxed programs: their own to write, and furnished from the real one."""
