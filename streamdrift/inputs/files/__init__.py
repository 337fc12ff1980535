"""Data files and tables, chunk by chunk."""
