"""Freezing a baseline: what each column is, and where its bins lie."""
