"""The dashboards. `make generate` writes them to grafana/dashboards."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.panels import board, heat_map, lines, listing, number, paired_bars, ranking, timeline

FOLDER = Path(__file__).with_name("dashboards")

MODEL = 'model="$model"'
WINDOW = f'{MODEL}, window="$window"'
FEATURE = f'{WINDOW}, feature="$feature"'
VARIABLES = {
    "model": "streamdrift_evaluated_timestamp_seconds",
    "window": f"streamdrift_window_events{{{MODEL}}}",
    "feature": f"streamdrift_psi{{{MODEL}}}",
}


def gauge(name, labels, by=""):
    """With `instance` aggregated away, so that a restart elsewhere draws no second line."""
    return f"max by ({by}) (streamdrift_{name}{{{labels}}})"


def rate(name, by=""):
    return f"sum by ({by}) (rate(streamdrift_{name}{{{MODEL}}}[$__rate_interval]))"


def alerting(tier, colour):
    features = f"sum({gauge('alerting_features', f'{MODEL}, tier={json.dumps(tier)}', 'kind')})"
    description = f"Features at {tier} or worse, counted once for each kind of alert."
    return number(
        f"{tier.capitalize()} or worse", description, "none", features, {None: "green", 1: colour}
    )


def overview():
    psi = gauge("psi", WINDOW, "feature")
    tier = f"count by (feature) ({gauge('alert', MODEL, 'feature, tier')})"
    # The 20 worst at the end of the range, followed through all of it.
    worst = f"{psi} and topk(20, max by (feature) (streamdrift_psi{{{WINDOW}}} @ end()))"
    return [
        alerting("critical", "red"),
        alerting("warning", "orange"),
        number(
            "Events in the window",
            "What the figures rest on.",
            "short",
            gauge("window_events", WINDOW),
        ),
        number(
            "Silence", "Time since an event last arrived.", "s", gauge("silence_seconds", MODEL)
        ),
        timeline(
            "Tier by feature",
            "Each feature's highest active tier, over all rules and windows.",
            {f"{tier} or 0 * {gauge('psi', MODEL, 'feature')}": "{{feature}}"},
            {"none": "green", "info": "blue", "warning": "orange", "critical": "red"},
        ),
        heat_map(
            "PSI heat map",
            "The 20 features with the highest PSI now, in the usual bands of 0.10 and 0.25.",
            {worst: "{{feature}}"},
        ),
        ranking(
            "Worst features",
            "The ten highest PSIs now.",
            {f"sort_desc(topk(10, {psi}))": "{{feature}}"},
        ),
        lines(
            "Mean prediction",
            "The window's mean score against the baseline's.",
            "none",
            {
                gauge("prediction_mean", WINDOW): "window",
                gauge("baseline_prediction_mean", MODEL): "baseline",
            },
            dashed="B",
        ),
        lines("Volume", "Events counted each second.", "cps", {rate("events_total"): "events"}),
        listing(
            "Open alerts",
            "Each open alert. Its value is its tier: 1 info, 2 warning, 3 critical.",
            "sort_desc(count by (feature, kind, metric, window) "
            f"({gauge('alert', MODEL, 'feature, kind, metric, window, tier')}))",
        ),
    ]


def feature():
    def figures(*names):
        return {gauge(name, FEATURE): name for name in names}

    return [
        paired_bars(
            "Share of events by bin",
            "The window against the baseline. Exported for a model's 60 most drifted features.",
            "bin",
            gauge("baseline_bin_ratio", f'{MODEL}, feature="$feature"', "bin"),
            gauge("bin_ratio", FEATURE, "bin"),
        ),
        lines(
            "PSI",
            "Population stability index, with the thresholds in force for this window, if any.",
            "none",
            figures("psi") | {gauge("psi_threshold", FEATURE, "tier"): "{{tier}}"},
            dashed="B",
        ),
        lines(
            "KS",
            "Largest gap between the cumulative shares. Numeric features only.",
            "none",
            figures("ks"),
        ),
        lines(
            "Missing and invalid",
            "Shares of the window's events, and their change from the baseline.",
            "percentunit",
            figures("missing_ratio", "invalid_ratio", "missing_shift"),
        ),
        lines(
            "Mean and median",
            "In the feature's units. Numeric features only.",
            "none",
            figures("mean", "median"),
        ),
        lines(
            "Sudden breaks",
            "The two scans of the latest panes. Each is 0 unless it finds a significant change.",
            "none",
            figures("recent_psi", "recent_fault"),
            span=24,
        ),
    ]


def performance():
    def cohort(**legends):
        return {gauge(name, MODEL): legend for name, legend in legends.items()}

    def latest(title, description, unit, name, bands=None):
        return number(title, description, unit, gauge(name, MODEL), bands)

    return [
        latest("Bad rate", "Of the matured cohort.", "percentunit", "cohort_bad_rate"),
        latest(
            "Bad rate excess",
            "Over the rate expected of the cohort's scores, in the default rule's colours.",
            "percentunit",
            "bad_rate_excess",
            {None: "green", 0.2: "orange", 0.5: "red"},
        ),
        latest("AUC", "Of the matured cohort.", "none", "cohort_auc"),
        latest(
            "Label coverage",
            "Share of the cohort's predictions that have an outcome.",
            "percentunit",
            "label_coverage_ratio",
            {None: "orange", 0.9: "green"},
        ),
        timeline(
            "Diagnosis",
            "Data fault and covariate come from the current windows, the rest from the cohort.",
            {gauge("diagnosis", MODEL, "kind"): "{{kind}}"},
            {"no": "green", "yes": "orange"},
        ),
        lines(
            "Bad rate",
            "A gap to the expected rate is the model's. One to the baseline may be the book's.",
            "percentunit",
            cohort(
                cohort_bad_rate="observed",
                cohort_expected_bad_rate="expected",
                baseline_bad_rate="baseline",
            ),
            dashed="B",
        ),
        lines(
            "AUC",
            "With its 95% interval, against what the cohort's mix of scores should give.",
            "none",
            cohort(
                cohort_auc="observed",
                cohort_expected_auc="expected",
                baseline_auc="baseline",
                cohort_auc_low="95% low",
                cohort_auc_high="95% high",
            ),
            dashed="B",
        ),
        paired_bars(
            "Calibration",
            "The predicted and the observed bad rate in each score band, safest first.",
            "band",
            gauge("band_predicted_bad_rate", MODEL, "band"),
            gauge("band_bad_rate", MODEL, "band"),
            legends=("Predicted", "Observed"),
        ),
        lines(
            "Level and slope",
            "A change of level is prior shift, and one of slope is concept drift, beyond 0.15.",
            "none",
            cohort(intercept_shift="level", slope_shift="slope"),
        ),
        lines(
            "Gini and KS",
            "How well the score parts good from bad loans.",
            "none",
            cohort(cohort_gini="Gini", cohort_ks="KS"),
        ),
        lines(
            "Brier score and mean residual",
            "Only where the score is a probability. A residual above 0 is risk understated.",
            "none",
            cohort(cohort_brier="Brier score", cohort_mean_residual="mean residual"),
        ),
        lines(
            "Information value, against baseline",
            "The cohort's minus the baseline's, for the ten features where it has fallen most.",
            "none",
            {
                f"bottomk(10, {gauge('information_value', MODEL, 'feature')} - "
                f"{gauge('baseline_information_value', MODEL, 'feature')})": "{{feature}}"
            },
        ),
        lines(
            "Bad rate to expect of today's scores",
            "Needs no labels, and so cannot see prior shift or concept drift.",
            "percentunit",
            {gauge("expected_bad_rate", MODEL, "window"): "{{window}}"},
        ),
        lines(
            "AUC to expect of today's scores",
            "Needs no labels, and so cannot see prior shift or concept drift.",
            "none",
            {gauge("expected_auc", MODEL, "window"): "{{window}}"},
        ),
    ]


def health():
    evaluated = gauge("evaluated_timestamp_seconds", MODEL)
    ours = f"and on (job, instance) streamdrift_evaluator{{{MODEL}}}"

    def increase(name):
        return f"round(sum(increase(streamdrift_{name}{{{MODEL}}}[$__range])))"

    any_is_bad = {None: "green", 1: "orange"}
    return [
        number(
            "Caught up",
            "Tiers are decided only then.",
            "bool_yes_no",
            gauge("caught_up", MODEL),
            {None: "red", 1: "green"},
        ),
        number(
            "Age of the figures",
            "Time since the last refresh.",
            "s",
            f"time() - {evaluated}",
            {None: "green", 120: "red"},
        ),
        number(
            "Gaps",
            "Times that messages were lost unread.",
            "none",
            increase("gaps_total"),
            any_is_bad,
        ),
        number(
            "Errors",
            "Failures of Kafka or the store.",
            "none",
            increase("errors_total"),
            any_is_bad,
        ),
        lines(
            "Messages",
            "What became of the messages read each second.",
            "cps",
            {
                rate(f"{name}_total"): name
                for name in ("events", "filtered", "expired", "time_corrected")
            },
        ),
        lines(
            "Rejects",
            "Unreadable messages each second.",
            "cps",
            {rate("rejected_total", "reason"): "{{reason}}"},
        ),
        lines(
            "Lag",
            "Offsets not yet counted.",
            "short",
            {gauge("consumer_lag_messages", MODEL, "topic"): "{{topic}}"},
        ),
        lines(
            "Silence",
            "Time since an event last arrived, against max_silence.",
            "s",
            {
                gauge("silence_seconds", MODEL): "silence",
                gauge("max_silence_seconds", MODEL): "limit",
            },
            dashed="B",
        ),
        lines(
            "Replicas",
            "Processes that run the model. Exactly one should be evaluating it.",
            "none",
            {
                f"count(streamdrift_evaluator{{{MODEL}}})": "running",
                f"sum(streamdrift_evaluator{{{MODEL}}})": "evaluating",
            },
            span=24,
        ),
        lines(
            "CPU",
            "Share of one core that all of the model's processes use.",
            "percentunit",
            {f"sum(rate(process_cpu_seconds_total[$__rate_interval]) {ours})": "CPU"},
        ),
        lines(
            "Memory",
            "The largest of those processes.",
            "bytes",
            {f"max(process_resident_memory_bytes {ours})": "resident"},
        ),
    ]


def dashboards():
    """Each file's text, by its name."""
    boards = [
        ("overview", "overview", ["model", "window"], overview()),
        ("feature", "one feature", ["model", "window", "feature"], feature()),
        ("performance", "performance", ["model"], performance()),
        ("health", "the monitor's health", ["model"], health()),
    ]
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {
        f"{name}.json": encoder.encode(
            board(name, title, {v: VARIABLES[v] for v in variables}, panels)
        )
        + "\n"
        for name, title, variables, panels in boards
    }


if __name__ == "__main__":
    for file, text in dashboards().items():
        (FOLDER / file).write_text(text)
