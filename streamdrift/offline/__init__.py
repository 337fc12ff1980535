"""The operations that the commands call."""
