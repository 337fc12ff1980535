"""Every series that the monitor exports, for the scrape, the docs and the dashboards' checks.

Those that a rule can watch come from the table of metrics.
"""

from dataclasses import dataclass

from streamdrift.core.report.health import COUNTERS
from streamdrift.core.schema.metrics import METRICS, Subject

PREFIX = "streamdrift_"

MODEL = ("model",)
WINDOW = ("model", "window")
FEATURE = ("model", "window", "feature")


@dataclass(frozen=True)
class PrometheusMetric:
    """One family of exported series."""

    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def is_counter(self) -> bool:
        return self.name in (*COUNTERS, "rejected_total")


def _group(labels: tuple[str, ...], **helps: str) -> list[PrometheusMetric]:
    return [PrometheusMetric(name, labels, text) for name, text in helps.items()]


OF_COHORT = _group(
    MODEL,
    cohort_bad_rate="Share of bad outcomes among the matured cohort's labelled predictions.",
    cohort_expected_bad_rate="The bad rate that the baseline gives for the cohort's scores.",
    baseline_bad_rate="The baseline's own bad rate.",
    bad_rate_excess=METRICS["bad_rate_excess"].help,
    cohort_auc="Chance that a bad loan of the cohort is scored riskier than a good one.",
    cohort_auc_low="Lower end of that AUC's 95% interval.",
    cohort_auc_high="Upper end of that AUC's 95% interval.",
    cohort_expected_auc="The AUC that the baseline gives for the cohort's scores.",
    baseline_auc="The baseline's own AUC.",
    auc_drop=METRICS["auc_drop"].help,
    cohort_gini="Twice the cohort's AUC, minus 1.",
    cohort_ks="Largest gap between the cumulative shares of good and of bad loans, by score.",
    cohort_brier="Mean squared gap between outcome and score, if that is a probability.",
    cohort_mean_residual="Bad rate minus mean predicted probability of default.",
    hosmer_lemeshow_pvalue="P-value of the test that every score band is calibrated.",
    intercept_shift="Change in the log-odds of default at the same score.",
    slope_shift="Relative change in how steeply the log-odds rise with the score.",
    label_coverage_ratio="Share of the cohort's predictions that have an outcome.",
)

OF_COHORT_FEATURE = _group(
    ("model", "feature"),
    information_value="How well the feature's bins part the cohort's good and bad loans.",
    baseline_information_value="The same in the baseline.",
)

CATALOGUE = (
    *(
        PrometheusMetric(spec.name, FEATURE, spec.help)
        for spec in METRICS.values()
        if spec.of_features
    ),
    *_group(
        WINDOW,
        window_events="Events in the window.",
        window_partial="1 while a newly added window lacks panes from before it was added.",
        **{spec.name: spec.help for spec in METRICS.values() if spec.subject is Subject.SCORE},
        expected_bad_rate="Bad rate of these scores, if each means what it did in the baseline.",
        expected_auc="AUC of these scores, if each means what it did in the baseline.",
    ),
    *_group(
        MODEL,
        baseline_prediction_mean="Mean score in the baseline.",
        events_total="Events that this process has committed.",
        filtered_total="Messages that did not match the model's where setting.",
        expired_total="Events that were already older than the history, and so are in no pane.",
        time_corrected_total="Events whose time ran ahead and was replaced by Kafka's timestamp.",
        gaps_total="Times that reading resumed past messages that Kafka no longer held.",
        last_gap_timestamp_seconds="When the last gap was found, by any process; 0 if never.",
        evaluator="1 on the process that decides the model's tiers and exports its statistics.",
        errors_total="Failures of Kafka or the store, each followed by a retry.",
        caught_up="1 while everything sent up to a few intervals ago is counted and evaluated.",
        silence_seconds="Time since an event last arrived, without quiet days and broker outages.",
        max_silence_seconds="The silence after which the topic is taken to be dead.",
        last_event_timestamp_seconds="The newest event's time.",
        evaluated_timestamp_seconds="When the statistics were last refreshed.",
        labels_total="Labels that this process has committed.",
        unmatched_labels="Labels of the last cohort length that match no kept prediction.",
        label_silence_seconds="Time since the newest usable label was sent.",
        label_max_silence_seconds="The silence after which the label topic is taken to be dead.",
        label_progress_timestamp_seconds="How far the label topic has got. Maturity follows it.",
    ),
    *_group(
        ("model", "topic"), consumer_lag_messages="Offsets between the store and the topic's end."
    ),
    *_group(("model", "reason"), rejected_total="Messages that could not be read."),
    *OF_COHORT,
    *OF_COHORT_FEATURE,
    *_group(
        ("model", "band"),
        band_bad_rate="The cohort's bad rate in the score band.",
        band_predicted_bad_rate="The band's mean probability or, for points, baseline bad rate.",
    ),
    *_group(("model", "kind"), diagnosis=METRICS["diagnosis"].help),
    *_group(("model", "fingerprint"), baseline_info="Always 1. Names the baseline in use."),
    *_group(
        (*FEATURE, "metric", "kind", "tier"), alert="1 while that tier or a higher one is active."
    ),
    *_group(
        ("model", "kind", "tier"),
        alerting_features="Features with an alert of that kind, at that tier or a higher one.",
    ),
    *_group(
        ("model", "kind", "tier", "rank", "feature", "metric", "window"),
        worst_alert_value="The worst alert's value, for each of the five worst such features.",
    ),
    *_group((*FEATURE, "tier"), psi_threshold="The PSI above which that tier can be raised."),
    *_group((*FEATURE, "bin"), bin_ratio="Share of the window's events in the bin."),
    *_group(
        ("model", "feature", "bin"), baseline_bin_ratio="Share of the baseline's rows in the bin."
    ),
)
