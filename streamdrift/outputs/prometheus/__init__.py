"""Metrics, and the rules that carry alerts to Alertmanager."""
