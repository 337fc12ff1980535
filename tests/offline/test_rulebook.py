import numpy as np
import pytest

from streamdrift.errors import InputError
from streamdrift.models import load
from streamdrift.offline.baseline import save_baseline
from tests.support.build import frozen

COLUMNS = {name: [1.0, 2.0] for name in ("bureau_a", "bureau_b", "gdp", "x[1]")} | {"c": ["a", "b"]}
CONFIG = """\
version: 1
kafka: {bootstrap_servers: unused}
models:
  - {name: other, topic: t, baseline: other.json, windows: [2h]}
  - name: m
    topic: t
    baseline: b.json
"""


@pytest.fixture
def rulebook(tmp_path):
    save_baseline(frozen(COLUMNS).baseline, tmp_path / "b.json")
    save_baseline(frozen({"z": [1.0, 2.0]}).baseline, tmp_path / "other.json")

    def rulebook(addition):
        (tmp_path / "c.yaml").write_text(CONFIG + addition)
        return load(tmp_path / "c.yaml")[1][1].rulebook

    return rulebook


def thresholds(book, window, metric="psi"):
    """Each feature's, for the features that have any."""
    columns = book.limits[window][metric].thresholds.T
    return {
        name: [None if np.isnan(each) else each for each in column]
        for name, column in zip(COLUMNS, columns, strict=True)
        if not np.isnan(column).all()
    }


def test_by_default_faults_watch_the_shortest_window_and_drift_the_long_ones(rulebook):
    limits = rulebook("").limits
    assert set(limits["1h"]) == {"recent_fault", "missing_shift", "unseen_ratio", "recent_psi"}
    assert set(limits["1d"]) == set(limits["7d"]) == {"psi", "tail_psi", "ks", "mean_shift"}
    limits = rulebook("    windows: [5m, 6h]\n").limits
    assert ("psi" in limits["5m"], "psi" in limits["6h"]) == (False, True)


def test_the_last_matching_rule_wins_whole(rulebook):
    book = rulebook("""\
    alerts:
      rules:
        - {metric: psi, features: [bureau_b, "x[1]"], windows: 24h, critical: 0.5}
alerts:
  rules:
    - {metric: psi, features: [bureau_*, z], windows: [1d], warning: 0.05, critical: 0.15, for: 10m}
    - {metric: psi, features: [gdp], enabled: false}
""")
    assert thresholds(book, "1d") == {
        "bureau_a": [None, 0.05, 0.15],
        "bureau_b": [None, None, 0.5],
        "x[1]": [None, None, 0.5],
        "c": [None, 0.1, 0.25],
    }
    assert book.limits["1d"]["psi"].for_ms.tolist() == [600_000, 0, 0, 0, 0]
    assert thresholds(book, "7d") == {name: [None, 0.1, 0.25] for name in COLUMNS if name != "gdp"}


def test_other_tier_names(rulebook):
    book = rulebook(
        "alerts: {tiers: [amber, red], defaults: false, rules: [{metric: ks, red: 0.3}]}"
    )
    assert (book.tiers, list(book.limits["1h"])) == (("amber", "red"), ["ks"])
    assert thresholds(book, "1h", "ks")["gdp"] == [None, 0.3]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("metric: pis, warning: 1", "no rule can watch 'pis'. Did you mean 'psi'?"),
        ("metric: psi, features: [bureau*x], warning: 1", "'bureau*x' matches no feature"),
        ("metric: psi, features: [z], warning: 1", "'z' matches no feature"),
        ("metric: ks, features: [c], warning: 0.1", "matches no feature that has a ks"),
        ("metric: prediction_shift, warning: 1", "no feature that has a prediction_shift"),
        ("metric: psi, windows: [2d], warning: 1", "'2d' matches no window. There are 1h, 1d, 7d"),
        (
            "metric: psi, warning: 0.3, critical: 0.2",
            "out of order: it must be above warning's 0.3",
        ),
        ("metric: ks_pvalue, warning: 0.01, critical: 0.05", "it must be below warning's 0.01"),
        ("metric: missing_ratio, warning: 5", "between 0 and 1"),
        ("metric: mean_shift, warning: -0.2", "must not be negative"),
        ("metric: psi, warnig: 0.1", "unknown key. Did you mean 'warning'?"),
        ("metric: psi, feature: [gdp], warning: 0.1", "unknown key. Did you mean 'features'?"),
        ("metric: psi, warning: high", "must be a valid number"),
        ("metric: psi, warning: .nan", "number"),
        ("metric: psi, features: [], warning: 1", "the list is empty"),
        ("metric: psi", "give a threshold"),
        ("metric: psi, warning: 1, for: soon", "'soon' is not a duration"),
        ("metric: auc_drop, warning: 0.1", "auc_drop needs a baseline with --score and --label"),
        ("metric: diagnosis, warning: 1", "'warning' must be prior or concept"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_its_line(rulebook, rule, message):
    with pytest.raises(InputError) as caught:
        rulebook(
            f"    alerts:\n      rules:\n      - {{metric: ks, info: 0.5}}\n      - {{{rule}}}\n"
        )
    (line,) = str(caught.value).splitlines()
    assert "c.yaml, line 11: " in line
    assert message in line


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("alerts:\n  tiers: [amber, red]", "line 9: .*Set `defaults: false`"),
        ("alerts: {defaults: false, tiers: [a, for]}", "'for' cannot name a tier"),
        ("    quiet_days: [weekend]", "line 8: .*not a day of the week"),
        ("    batch_gap: 5m\n    alerts: {rules: [{metric: recent_psi, info: 1}]}", "batch_gap"),
        (
            "alerts: {rules: [{metric: auc_drop, windows: 1d, info: 0.1}]}",
            "only the window 'cohort'",
        ),
        ("alerts: {rules: [{metric: auc_drop, info: 3}]}", "between 0 and 1"),
        ("alerts: {rules: [{metric: diagnosis, info: concept, warning: prior}]}", "a higher one"),
    ],
)
def test_other_alert_settings_are_checked(rulebook, addition, message):
    with pytest.raises(InputError, match=message):
        rulebook(addition)
