"""Rules, tiers and the diagnosis."""
