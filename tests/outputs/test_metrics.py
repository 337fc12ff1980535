import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamdrift.core.alerts.rules import TIERS
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.outputs.prometheus.catalogue import CATALOGUE, OF_COHORT, PREFIX
from streamdrift.outputs.prometheus.exposition import Exposition
from streamdrift.outputs.prometheus.metrics import FEATURES_WITH_BINS, exposition
from tests.support.build import reference
from tests.support.rig import Rig

ODD = '收入 "x"\\\n{{a}}'
BASE = reference(
    {ODD: [0.0] * 6 + [1, 2, 3, 4], "c": list("ab") * 5, "pd": np.arange(10) / 50}, score="pd"
)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, BASE)
    rig.send([{ODD: 0, "c": "a", "pd": 0.1}, {ODD: 3, "c": "SECRET", "pd": 0.3}, b"junk"])
    rig.drain()
    return rig


def samples(rig):
    families = text_string_to_metric_families(exposition([rig.model_loop.report]).decode())
    listed = [sample for family in families for sample in family.samples]
    found = {(s.name.removeprefix(PREFIX), frozenset(s.labels.items())): s.value for s in listed}
    assert len(found) == len(listed)
    return found


def test_metrics_and_json_give_the_same_figures(rig):
    status, found = rig.status, samples(rig)
    for (name, labels), value in found.items():
        labels, place = dict(labels), status
        if labels.keys() & {"fingerprint", "tier", "bin", "kind"}:
            continue
        if "window" in labels:
            (place,) = (each for each in status["windows"] if each["window"] == labels["window"])
        if "feature" in labels:
            place = place["features"][labels["feature"]]
        assert value == (place[name][labels["reason"]] if "reason" in labels else place[name])
    assert status["windows"][0]["prediction_mean"] == pytest.approx(0.2)
    assert status["baseline_prediction_mean"] == pytest.approx(0.09)
    assert status["rejected_total"]["not_json"] == 1


def test_undefined_statistics_are_left_out(rig):
    def statistics_of_c():
        key = {("model", "m"), ("window", "1h"), ("feature", "c")}
        return {name for name, labels in samples(rig) if labels == key}

    shares = {"missing_ratio", "invalid_ratio", "unseen_ratio", "missing_shift"}
    assert statistics_of_c() == shares | {"psi", "chi2_pvalue", "recent_psi", "recent_fault"}
    rig.tick(10**10)
    assert statistics_of_c() == set()


def test_an_excluded_features_series_go_and_its_counts_stay(rig):
    rig.restart(CompiledBaseline.of(BASE.baseline, BASE.fingerprint, exclude=["c"]))
    rig.tick()
    assert {dict(labels).get("feature") for _, labels in samples(rig)} == {None, ODD, "pd"}
    assert (rig.events()["1h"], rig.status["events_total"]) == (2, 0)


def test_an_unseen_category_is_not_disclosed(rig):
    assert "SECRET" not in str(rig.status) + str(samples(rig))


def test_bins_add_up_to_the_window_and_its_psi(rig):
    for feature in rig.status["windows"][0]["features"].values():
        totals = [
            sum(each[key] for each in feature["bins"]) for key in ("count", "baseline_count", "psi")
        ]
        assert totals == [2, 10, pytest.approx(feature["psi"])]


def test_promtool_finds_nothing_to_complain_of(rig, program):
    command = [program("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=exposition([rig.model_loop.report]), capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_an_alert_shows_at_its_tier_and_every_milder_one(rig):
    rig.send([{ODD: 0, "c": None, "pd": 0.1}] * 200)
    rig.drain()
    found = samples(rig)
    needs_more = re.compile("points|label|expected|information|band|cohort").search
    wanted = {m.name for m in CATALOGUE if m not in OF_COHORT and not needs_more(m.name)}
    assert wanted <= {name for name, _ in found} <= {metric.name for metric in CATALOGUE}
    which = {"model": "m", "feature": "c", "window": "1h", "metric": "missing_shift"}
    alerts = [
        dict(labels) for name, labels in found if name == "alert" and labels >= set(which.items())
    ]
    assert [(each["tier"], each["kind"]) for each in alerts] == [
        (tier, "data_fault") for tier in TIERS
    ]
    counts = {
        dict(labels)["kind"]: value
        for (name, labels), value in found.items()
        if name == "alerting_features" and ("tier", "critical") in labels
    }
    assert (counts["data_fault"], counts["prediction"]) == (1, 0)


def test_only_so_many_features_have_bin_series(tmp_path):
    rig = Rig(tmp_path, reference({f"x{at}": [1.0, 2.0] * 50 for at in range(100)}))
    rig.send([{f"x{at}": 1 if at == 99 else side for at in range(100)} for side in (1, 2)])
    rig.drain()
    features = {dict(labels)["feature"] for name, labels in samples(rig) if name == "bin_ratio"}
    assert (len(features), "x99" in features) == (FEATURES_WITH_BINS, True)


def test_a_writer_that_is_used_again_drops_and_adds_series(rig):
    writer, before = Exposition(), rig.model_loop.report
    after = replace(before, model="other\n0.0", windows=before.windows[1:])
    for reports in ([before], [after], [before, after], [before]):
        assert exposition(reports, writer) == exposition(reports)
