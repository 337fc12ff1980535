"""Streaming drift monitor for credit-risk models."""
