"""The inbox and the outbox: nothing acknowledged or finished is lost in a crash."""
