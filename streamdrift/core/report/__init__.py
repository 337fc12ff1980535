"""Reports: the figures, findings and verdict that every output shows."""
