"""A simulated loan book, played through the real monitor."""
