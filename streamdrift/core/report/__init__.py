"""What every output reads."""
