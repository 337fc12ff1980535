"""Render a report as metrics, JSON, tables, terminal text or HTML."""
