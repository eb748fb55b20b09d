"""The process itself: tasks, the lock, signals and listening sockets."""
