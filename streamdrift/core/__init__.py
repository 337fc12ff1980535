"""The arithmetic of drift. Nothing here does I/O or reads a clock."""
