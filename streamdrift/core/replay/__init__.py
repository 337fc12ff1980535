"""Rows that are all at hand: split into periods, or replayed."""
