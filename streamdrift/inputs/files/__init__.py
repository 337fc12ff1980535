"""Read data files and tables, chunk by chunk. `tables.read_chunks` is the entry point."""
