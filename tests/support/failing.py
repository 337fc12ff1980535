"""An unexpected error that quotes a customer, and what a log may show of it."""


def _look_up(customer):
    return {}[customer]


def fail_with_payload(*_, **__):
    try:
        _look_up("SECRET@example.com")
    except KeyError as error:
        error.add_note("SECRET note")
        raise ValueError("SECRET text") from error


def assert_one_stack(log):
    assert log.count("Traceback") == 1, log
    for wanted in ("in fail_with_payload\nValueError\n", "in _look_up\nKeyError"):
        assert log.count(wanted) == 1, log
    assert "SECRET" not in log
