"""A window's counts, measured against the baseline."""
