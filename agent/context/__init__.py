"""What joins the system prompt: context files and memory, after a scan."""
