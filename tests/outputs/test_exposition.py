from prometheus_client.parser import text_string_to_metric_families

from streamdrift.outputs.prometheus.catalogue import CATALOGUE
from streamdrift.outputs.prometheus.exposition import Exposition


def test_each_series_keeps_its_own_value_whatever_its_labels_hold():
    names = ["z", "a b", "ends in 0.0", 'say "hi" ', "two\nlines", "back\\", "收入\u2028", ""]
    writer, values = Exposition(), {metric.name: {} for metric in CATALOGUE}
    for refresh in (1, 2):
        expected = {name: refresh + index / 8 for index, name in enumerate(names)}
        values["events_total"] = {(name,): value for name, value in expected.items()}
        (family,) = text_string_to_metric_families(writer.text(values).decode())
        assert {each.labels["model"]: each.value for each in family.samples} == expected
