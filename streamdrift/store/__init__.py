"""The state database: offsets, panes, predictions, labels, outcomes, alert state and leases."""
