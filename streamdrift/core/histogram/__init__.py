"""Events as counts on the baseline's grid, pane by pane."""
