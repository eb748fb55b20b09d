"""Any Agent Client Protocol agent, in place of the built-in one."""
