import numpy as np
import pytest

from streamdrift.offline.baseline import save_baseline
from tests.support.build import frozen
from tests.support.fixtures import postgres  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    """Holds a baseline of two features."""
    columns = {"income": np.linspace(0, 1, 1000), "channel": ["app", "branch"] * 500}
    save_baseline(frozen(columns, score="income").baseline, tmp_path / "baseline.json")
    return tmp_path
