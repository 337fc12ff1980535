"""Formulas on counts: drift statistics, tests of significance, and ranking."""
