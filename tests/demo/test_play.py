import re
from pathlib import Path

import yaml

from streamdrift.config.fields import Address
from streamdrift.demo import play
from streamdrift.demo.script import MODEL


def test_each_act_ends_with_its_own_diagnosis(monkeypatch, capsys):
    monkeypatch.setattr(play, "has_librdkafka", lambda: False)
    play.play(Address("127.0.0.1", 0), seconds=1)
    named = re.findall(r"^[\d-]+ to [\d-]+ +(\D+?) +\d", capsys.readouterr().out, re.MULTILINE)
    assert named == [
        "the model holds",
        "covariate shift",
        "prior shift",
        "concept drift",
        "data fault",
    ]


def test_compose_monitors_the_book_as_the_demo_does():
    config = yaml.safe_load((Path(__file__).parents[2] / "config" / "compose.yaml").read_text())
    assert config["models"] == [MODEL | {"baseline": "/data/baseline.json"}]
