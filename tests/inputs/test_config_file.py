from pathlib import Path

import pytest

from streamdrift.config.loading import read_config
from streamdrift.errors import InputError

SMALLEST = """\
version: 1
kafka:
  bootstrap_servers: broker
models:
  - name: behaviour
    topic: loan.scores
    baseline: baseline.json
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "c.yaml")[0]

    return read


def test_defaults(read, tmp_path):
    config = read(SMALLEST)
    (model,) = config.models
    assert (str(config.listen), config.interval.ms) == ("127.0.0.1:9731", 5000)
    assert config.kafka.bootstrap_servers == ("broker:9092",)
    assert (config.state, model.baseline) == (tmp_path / "state.db", tmp_path / "baseline.json")
    assert [window.text for window in model.windows] == ["1h", "1d", "7d"]


def test_the_shipped_config_is_valid():
    config, _ = read_config(Path(__file__).parents[2] / "config" / "streamdrift.yaml")
    assert config.models[0].name == "behaviour"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(read, encoding):
    assert read(SMALLEST.replace("\n", "\r\n"), encoding) == read(SMALLEST)


def test_values_stay_as_they_were_typed(read):
    config = read(SMALLEST + "    where: {country: NO, code: [007, 1:30]}\n    exclude: 2020\n")
    assert config.models[0].where == {"country": ("NO",), "code": ("007", "1:30")}
    assert config.models[0].exclude == ("2020",)


def test_the_environment_and_anchors_fill_in_values(read, monkeypatch):
    monkeypatch.setenv("BROKERS", "a:1, [::1]:2")
    text = SMALLEST.replace("broker\n", "${BROKERS}\n").replace("- name", "- &first\n    name")
    config = read(text + "  - {<<: *first, name: second}\n")
    assert config.kafka.bootstrap_servers == ("a:1", "[::1]:2")
    assert (config.models[1].name, config.models[1].topic) == ("second", "loan.scores")


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("    windws: [1h]", "line 8: models.windws: unknown key. Did you mean 'windows'?"),
        (
            "    windows:\n      - 1h\n      - 1 month",
            "line 10: models.windows: '1 month' is not a",
        ),
        ("    windows: [1M]", "line 8: models.windows: '1M' is not a duration"),
        ("    windows: [1d, 24h]", "line 8: models.windows: two windows have the same length"),
        ("    windows: []", "line 8: models.windows: give from 1 to 10"),
        ("    windows:", "line 8: models.windows: this key has no value"),
        (
            "    timezone: Asia/Shangai",
            "line 8: models.timezone: 'Asia/Shangai' is not a time zone",
        ),
        ("    topic: again", "line 8: models.topic: this key is given twice"),
        ("    where: card", "line 8: models.where: expected keys and values"),
        ("  - {name: behaviour, topic: t, baseline: b}", "two models are named 'behaviour'"),
        ("  - {name: b, topic: a b, baseline: b}", "line 8: models.topic: 'a b': Kafka allows"),
        ("  - {name: b, baseline: b}", "line 8: models.topic: this key is required"),
        ("listen: 9731", "line 8: listen: '9731' is not HOST:PORT"),
        ("interval: 0s", "line 8: interval: must be more than zero"),
        ("state: ${NOT_SET_HERE}", "line 8: state: the environment variable NOT_SET_HERE is not"),
        ("state: mysql://u:p@db/x", "line 8: state: must be a file's path"),
        ("\tlisten: x", "line 8: this is not valid YAML"),
        ("loop: &a [*a]", "over 20 levels"),
        ("deep: " + "[" * 5000, "20 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_told_with_its_line(read, addition, message):
    with pytest.raises(InputError) as caught:
        read(SMALLEST + addition + "\n")
    assert message in str(caught.value)
    assert len(str(caught.value).splitlines()) == 1


def test_all_mistakes_are_told_at_once_and_a_misspelling_only_once(read):
    text = (
        SMALLEST.replace("1\n", "2\n").replace("topic", "topik").replace("broker", "b\n  client: x")
    )
    with pytest.raises(InputError) as caught:
        read(text)
    assert [line.split(", ", 1)[1] for line in str(caught.value).splitlines()] == [
        "line 1: version: must be '1'.",
        "line 4: kafka.client: must be 'auto', 'librdkafka' or 'kafka-python'.",
        "line 7: models.topik: unknown key. Did you mean 'topic'?",
    ]


def test_aliases_cannot_blow_up(read):
    levels = [f"l{at}: &l{at} [{', '.join([f'*l{at - 1}'] * 10)}]" for at in range(1, 12)]
    with pytest.raises(InputError, match="100,000 values"):
        read("l0: &l0 x\n" + "\n".join(levels))


@pytest.mark.parametrize(("text", "message"), [("", "is required"), ("- a", "expected keys")])
def test_a_file_that_is_no_config(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_labels_need_only_a_topic(read):
    labels = read(SMALLEST + "    labels: {topic: outcomes}\n").models[0].labels
    assert (str(labels.horizon), labels.grace, str(labels.cohort)) == ("90 days", 14, "30 days")
    assert labels.time is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("topic: o, horizon: 3w", "labels.horizon: '3w' is not a number of days"),
        ("topic: o, grace: 36h", "labels.grace: '36h' is not a number of days"),
        ("topic: o, cohort: 0d", "labels.cohort: must be at least 1d"),
        ("topic: o, if_absent: good", "`if_absent` needs `complete_from`"),
        ("topic: o, if_absent: bad, complete_from: 2026-01-01", "if_absent: must be 'good'"),
        ("topic: o, if_absent: good, complete_from: May", "'May' is not a date"),
        ("topic: o, complete_from: 2026-01-01", "no effect without `if_absent: good`"),
        ("topic: loan.scores", "labels need a topic of their own"),
        ("topic: o, horizn: 9d", "Did you mean 'horizon'"),
        ("horizon: 9d", "labels.topic: this key is required"),
    ],
)
def test_label_settings_that_cannot_work(read, settings, message):
    with pytest.raises(InputError, match=f"line 8: .*{message}"):
        read(SMALLEST + f"    labels: {{{settings}}}\n")
