"""What users see and store changes only on purpose. `python -m tests.golden.record` accepts it."""

import pytest

from tests.golden.record import FOLDER, record


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return record(tmp_path_factory.mktemp("golden"))


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.iterdir()))
def test_an_output_is_as_it_was_recorded(outputs, name):
    assert outputs[name].splitlines() == (FOLDER / name).read_text("utf-8").splitlines()
