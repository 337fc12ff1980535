"""An unexpected error logs its stack once, and never its text."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from streamdrift.inputs.kafka import group
from streamdrift.monitor.consumers import EventConsumer
from streamdrift.monitor.lease_renewer import LeaseRenewer
from tests.servers.process import wait_for
from tests.support.build import reference
from tests.support.failing import assert_one_stack, fail_with_payload
from tests.support.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, reference({"x": [1.0, 2.0]}))


def test_a_loop_logs_each_distinct_stack_once(rig, monkeypatch, caplog):
    for _ in range(2):  # the error comes back after it had ended
        with monkeypatch.context() as patch:
            patch.setattr(EventConsumer, "_buffer", fail_with_payload)
            rig.send([{"x": 1}])
            for _ in range(9):
                rig.tick()
        rig.drain()
    assert rig.status["errors_total"] > 2
    assert_one_stack(caplog.text)

    monkeypatch.setattr(EventConsumer, "_store", fail_with_payload)
    rig.send([{"x": 1}])
    rig.tick()
    assert caplog.text.count("Traceback") == 2


def test_lease_renewal_outlives_an_unexpected_error(rig, monkeypatch, caplog):
    monkeypatch.setattr(rig.model_loop.lease, "renew", fail_with_payload)
    renewer = LeaseRenewer([rig.model_loop], lambda: rig.now)
    for _ in range(3):
        renewer.step()
    assert_one_stack(caplog.text)


def test_a_group_member_logs_its_stack_once(monkeypatch, caplog):
    def subscribe(_):
        attempts.append(time.monotonic())
        fail_with_payload()

    attempts = []
    monkeypatch.setattr(group, "_RETRY_S", 0.01)
    member = group.GroupMember.open(subscribe)
    wait_for(lambda: len(attempts) > 3)
    member.close()
    assert_one_stack(caplog.text)


@pytest.mark.parametrize(
    ("call", "code"), [("fail_with_payload()", 1), ("Thread(target=fail_with_payload).start()", 0)]
)
def test_a_command_and_its_threads_print_the_stack_without_the_text(call, code):
    program = f"""
from threading import Thread
from streamdrift.cli.main import app, main
from tests.support.failing import fail_with_payload
app.command("broken")(lambda: {call})
main()
"""
    command = [sys.executable, "-c", program, "broken"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == code
    assert_one_stack(done.stderr)
