"""What the model can ask for. The turn loop passes every call through the gate."""
