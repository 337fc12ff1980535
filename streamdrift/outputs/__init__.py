"""What a snapshot looks like from outside: metrics, JSON and the terminal."""
