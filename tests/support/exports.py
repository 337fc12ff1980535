"""A small table of loans, to be saved in many ways and read back."""

import json

import numpy as np
import pandas as pd

from streamdrift.inputs.files.as_messages import read_events
from streamdrift.inputs.files.options import ReadOptions

ROLES = {"id": "loan_id", "time": "at", "score": "pd"}


def loans(size=40):
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "loan_id": [f"L-{number}" for number in range(size)],
            "at": [f"2026-0{1 + number % 2}-15" for number in range(size)],
            "income": rng.lognormal(8, 0.5, size).round(2),
            "home": ["own", "own", "rent", "rent"] * (size // 4),
            "pd": rng.beta(2, 10, size).round(4),
        }
    )


def produced(path, time=None):
    """The events that `produce` would send."""
    with read_events([path], ReadOptions(), time) as (_, messages):
        return list(map(json.loads, messages))
