"""The status page and the monitoring pack."""
