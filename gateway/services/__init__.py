"""What is optional: jobs, webhooks, the HTTP APIs, the console, health and upkeep."""
