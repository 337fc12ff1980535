"""What a value, a time, a date and a loan's id mean."""
