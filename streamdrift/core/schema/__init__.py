"""The plain types that the other layers share: the frozen baseline, scopes and metrics."""
