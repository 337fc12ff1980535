"""The short form of the fault run. `make faults` is the long one."""

from tests.faults.run import SHORT, fault_run


def test_every_cell_is_exact_after_kills_freezes_and_restarts(tmp_path, program):
    for name in ("java", "mvn", "initdb"):
        program(name)
    done, wrong = fault_run(tmp_path, 1, SHORT)
    assert done["kills"] >= 12 and done["aborted transactions"]
    assert list(wrong.values()) == [[]] * 4
