import math
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamdrift.core.baseline.validation import find_inconsistency
from streamdrift.errors import InputError
from tests.support.build import frozen

numbers = st.sampled_from([0.0, 1.0, -999.0, math.nan]) | st.floats(-1e100, 1e100)
names = st.sampled_from(["other", "missing", '"other"', "a", None])


@given(st.lists(st.tuples(numbers, numbers, names, st.booleans()), min_size=2, max_size=40))
def test_whatever_is_frozen_is_sound(rows):
    columns = dict(zip(["pd", "x", "c", "bad"], map(list, zip(*rows, strict=True)), strict=True))
    with suppress(InputError):
        made = frozen(columns, score="pd", label="bad", special={None: [-999, 1e308]})
        assert find_inconsistency(made.baseline) is None


def test_a_flaw_is_named():
    sound = frozen({"x": [1.0, 2.0]}).baseline
    (feature,) = sound.features
    reversed_cuts = replace(feature, cuts=feature.cuts[::-1])
    assert find_inconsistency(sound) is None
    assert (
        find_inconsistency(replace(sound, features=(reversed_cuts,)))
        == "the parts of 'x' do not agree"
    )
    assert find_inconsistency(replace(sound, score="y")) == "its score is not a numeric feature"
