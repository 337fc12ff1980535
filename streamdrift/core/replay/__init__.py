"""Play a history through the evaluation, as a running monitor would have seen it."""
