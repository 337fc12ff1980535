import re
from pathlib import Path

from tests.conftest import SLOW_TESTS


def test_every_test_that_is_listed_as_slow_exists():
    sources = (path.read_text("utf-8") for path in Path(__file__).parent.rglob("test_*.py"))
    defined = {name for source in sources for name in re.findall(r"def (test_\w+)", source)}
    assert SLOW_TESTS - defined == set()
