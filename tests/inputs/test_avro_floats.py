"""An Avro `float` means the decimal that was written, as a table's float32 does."""

import json

import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from streamdrift.monitor.check import check_model
from tests.inputs.test_messages import bins, decode
from tests.support.build import reference
from tests.support.framing import record, serialized
from tests.support.rig import NOW, MemoryClient, model

RATES = [0.12, 0.07, 0.1, 19.99]
WIDENED = 0.11999999731779099  # the float32 nearest to 0.12
BASE = reference({"x": RATES * 20, "c": RATES * 20}, categorical=["c"])


def read(registry, messages, base=BASE, **settings):
    return decode(messages, base, schema_registry={"url": registry.url}, **settings)


def assert_read_as_json_is(registry, messages, events, **settings):
    decoded, expected = read(registry, messages, **settings), decode(events, BASE, **settings)
    assert len(decoded.batch) == len(events)
    np.testing.assert_array_equal(decoded.batch.numbers, expected.batch.numbers)
    assert bins(decoded, BASE) == bins(expected, BASE)


@pytest.mark.parametrize(
    "kind",
    [
        "float",
        ["null", "float"],
        ["string", "float", "null"],
        {"type": "float", "connect.name": "rate"},
        ["null", {"type": "float", "logicalType": "percentage"}],
    ],
    ids=str,
)
def test_a_float_is_the_number_and_the_category_that_was_written(registry, kind):
    events = [{"x": rate, "c": rate} for rate in RATES]
    decoded = read(registry, serialized(registry, record(x=kind, c=kind), events))
    assert decoded.batch.numbers.tolist() == [RATES]
    assert bins(decoded, BASE)[1] == {"0.12": 1, "0.07": 1, "0.1": 1, "19.99": 1}


INPUTS = record("Inputs", x=["null", "float"], c="float")


@pytest.mark.parametrize(
    ("schema", "others"),
    [
        (record(features=INPUTS), {}),
        (record(features=["null", INPUTS]), {}),
        (record(past={"type": "array", "items": INPUTS}, features="Inputs"), {"past": []}),
        (record(features={"type": "map", "values": ["null", "float"]}), {}),
        (record(x="double", features=INPUTS), {"x": 5.0}),
        ([record("Other", y="int"), record(features=INPUTS)], {}),
    ],
    ids=["record", "union", "named", "map", "same_name_outside", "union_of_events"],
)
def test_floats_may_be_nested(registry, schema, others):
    events = [{"features": {"x": rate, "c": rate}} | others for rate in RATES]
    messages = serialized(registry, schema, events)
    assert_read_as_json_is(registry, messages, events, features_at="features")


def test_floats_may_be_in_a_referenced_schema_or_renamed(registry):
    inputs = record("Inputs", y=("float", {"aliases": ["x"]}), c="float")
    registry.register("inputs", {"schema": json.dumps(inputs)})
    references = [SchemaReference("Inputs", "inputs", 1)]
    schema = Schema(json.dumps(record(features="Inputs")), "AVRO", references)
    messages = serialized(registry, schema, [{"features": {"y": 0.12, "c": 0.12}}])
    assert_read_as_json_is(registry, messages, [{"x": 0.12, "c": 0.12}], features_at="features")


@pytest.mark.parametrize(
    ("schema", "event"),
    [
        (record(x="double"), {"x": WIDENED}),
        (record(x=["float", "double"]), {"x": ("double", WIDENED)}),
        (record(x="float", f=record("F", x="double")), {"x": 1, "f": {"x": WIDENED}}),
        (record(x="float", f={"type": "map", "values": "double"}), {"x": 1, "f": {"x": WIDENED}}),
        ([record("Old", x="float"), record("New", x="double")], ("New", {"x": WIDENED})),
        ([record(x="float"), {"type": "map", "values": "double"}], ("map", {"x": WIDENED})),
    ],
    ids=["alone", "union", "record", "map", "union_of_events", "map_as_event"],
)
def test_a_double_keeps_every_digit(registry, schema, event):
    decoded = read(registry, serialized(registry, schema, [event]), features_at="f")
    assert decoded.batch.numbers.tolist() == [[WIDENED]]


def test_formats_and_rejected_messages_may_be_mixed_in_a_batch(registry):
    first, null, last = serialized(
        registry, record(x=["null", "float"]), [{"x": 0.12}, {"x": None}, {"x": 0.07}]
    )
    (double,) = serialized(registry, record(x="double"), [{"x": WIDENED}])
    decoded = read(registry, [first[:-1], first, {"x": WIDENED}, b"{", double, null, last])
    np.testing.assert_array_equal(decoded.batch.numbers, [[0.12, WIDENED, WIDENED, np.nan, 0.07]])


@pytest.mark.parametrize("field", ["x", "c", "segment"])
def test_where_matches_a_float(registry, field):
    events = [dict.fromkeys(["x", "c", "segment"], rate) for rate in RATES]
    messages = serialized(registry, record(x="float", c="float", segment="float"), events)
    settings = {"where": {field: "0.12"}, "schema_registry": {"url": registry.url}}
    decoded = decode(messages, BASE, **settings)
    assert (decoded.batch.numbers.tolist(), decoded.filtered) == ([[0.12]], 3)
    client = MemoryClient([[(message, NOW) for message in messages]])
    (found,) = check_model(model(BASE, **settings), client)
    assert found.counted == 1
    assert "`where`" not in " ".join(found.problems)


def test_floats_fall_in_the_baselines_bins_where_float32_is_coarse(registry):
    amounts = [round(50_000 + cents / 100, 2) for cents in range(100)] + [-9999.9] * 10
    base = reference({"x": amounts}, special={"x": [-9999.9]})
    events = [{"x": amount} for amount in amounts]
    decoded = read(registry, serialized(registry, record(x="float"), events), base)
    assert bins(decoded, base) == bins(decode(events, base), base)


@pytest.mark.parametrize("kind", ["float", ["float", "string"]], ids=["by_column", "by_value"])
def test_any_float_is_read_as_arrow_prints_it(registry, kind):
    floats = np.random.default_rng(1).integers(2**32, size=3000, dtype=np.uint32).view(np.float32)
    floats = np.append(floats[np.isfinite(floats)], np.float32([0, 1e-45, np.inf, -np.inf, np.nan]))
    messages = serialized(registry, record(x=kind), [{"x": each} for each in floats.tolist()])
    printed = [{"x": float(text)} for text in pa.array(floats).cast(pa.string()).to_pylist()]
    assert_read_as_json_is(registry, messages, printed)
