import os

import pytest


@pytest.fixture
def size():
    """Choose between the short form and, with STREAMDRIFT_LONG set, the long one."""
    return lambda short, long: long if os.environ.get("STREAMDRIFT_LONG") else short
