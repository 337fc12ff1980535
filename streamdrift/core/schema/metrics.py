"""The table of metrics that an alert rule can watch.

Rules, tests of significance, the gauges, the tables and the docs all follow from these rows.
docs/architecture.md shows how to add one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

KINDS = ("data_fault", "covariate", "prediction", "prior", "concept")


class Subject(Enum):
    """What has the metric."""

    EVERY_FEATURE = auto()
    NUMERIC_FEATURES = auto()
    CATEGORICAL_FEATURES = auto()
    SCORECARD_FEATURES = auto()
    SCORE = auto()  # a window's scores, as the model's output
    COHORT = auto()  # matured outcomes


class Direction(Enum):
    """Which values are beyond a threshold."""

    ABOVE = auto()
    BELOW = auto()  # p-values
    EITHER = auto()  # shifts, which are judged by their size


class Significance(Enum):
    """The test that a change must also pass before it alerts."""

    NONE = auto()  # the metric is a test already
    PSI = auto()  # a G test on the bins, which must rule out a quarter of the threshold
    TAIL_PSI = auto()  # the same on the tail bins
    BINS = auto()  # a G test on the bins
    SHARE = auto()  # a G test on the metric's `share_of` against all other values
    MEAN = auto()  # t-tests
    KS = auto()
    OUTCOMES = auto()  # the cohort's own test of that metric


class MetricDisplay(NamedTuple):
    """How a table shows a metric. Without a format, a value is an amount in the feature's units."""

    heading: str
    format: str = ""


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """Everything that the rest of the code needs to know about one metric."""

    name: str
    title: str
    help: str
    kind: str  # one of KINDS
    subject: Subject
    significance: Significance
    direction: Direction = Direction.ABOVE
    # What a threshold may be: any number, 0 or more, or from 0 up to 1.
    range: Literal["any", "size", "fraction"] = "size"
    # Which values a share counts.
    share_of: tuple[Literal["missing", "invalid", "unseen"], ...] = ()
    # What a scan tests along the window's latest panes. Periods and batches have no scans.
    scan_of: Literal["bins", "faults"] | None = None
    # The score's own statistic that a metric of the model stands for.
    score_statistic: str | None = None
    # Whether an alert becomes a `data_fault` when broken values account for most of the metric.
    may_be_fault: bool = False
    # If a rule's threshold names a kind of drift: each kind's rank. Each has an alert of its own.
    kind_ranks: Mapping[str, float] = field(default_factory=dict)
    # What the sentence about an alert describes, if the alert is not a fault.
    explained_by: Literal["mean", "mean or bin", "suddenness"] = "mean or bin"
    column: MetricDisplay | None = (
        None  # in the tables of features, on the terminal and in the pack
    )
    panel_row: MetricDisplay | None = None  # beside the baseline's value, in a feature's panel

    @property
    def of_features(self) -> bool:
        """Whether each feature has a value, as opposed to the model as a whole."""
        return self.subject not in (Subject.SCORE, Subject.COHORT)

    @property
    def statistic(self) -> str:
        """The name under which a window holds the metric's values by feature."""
        return self.score_statistic or self.name


_SPECS = (
    MetricSpec(
        name="psi",
        title="PSI",
        help="Population stability index over all bins, missing and invalid included.",
        kind="covariate",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.PSI,
        may_be_fault=True,
        column=MetricDisplay("PSI", ".3f"),
    ),
    MetricSpec(
        name="tail_psi",
        title="Tail PSI",
        help="PSI of the other values, where one value holds half the baseline or more.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.TAIL_PSI,
        explained_by="mean",
    ),
    MetricSpec(
        name="recent_psi",
        title="Recent PSI",
        help="Largest significant PSI among the last 1, 2, 4 or more panes; else 0.",
        kind="covariate",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.NONE,
        scan_of="bins",
        explained_by="suddenness",
    ),
    MetricSpec(
        name="recent_fault",
        title="Recent fault PSI",
        help="The same scan on the share of missing, invalid, unseen or far-out values.",
        kind="data_fault",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.NONE,
        scan_of="faults",
    ),
    MetricSpec(
        name="ks",
        title="KS",
        help="Largest gap between the window's and the baseline's cumulative shares.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.KS,
        range="fraction",
        explained_by="mean",
        column=MetricDisplay("KS", ".3f"),
    ),
    MetricSpec(
        name="ks_pvalue",
        title="KS p-value",
        help="Two-sample Kolmogorov-Smirnov p-value.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.NONE,
        direction=Direction.BELOW,
        range="fraction",
    ),
    MetricSpec(
        name="chi2_pvalue",
        title="Chi-square p-value",
        help="P-value of Pearson's two-sample test on the bins.",
        kind="covariate",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.NONE,
        direction=Direction.BELOW,
        range="fraction",
    ),
    MetricSpec(
        name="wasserstein",
        title="Wasserstein",
        help="Area between the two cumulative distributions, in the feature's units.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.KS,
    ),
    MetricSpec(
        name="mean",
        title="Mean",
        help="Mean of the ordinary values.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.MEAN,
        range="any",
        explained_by="mean",
        panel_row=MetricDisplay("Mean"),
    ),
    MetricSpec(
        name="median",
        title="Median",
        help="Median of the ordinary values.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.KS,
        range="any",
        panel_row=MetricDisplay("Median"),
    ),
    MetricSpec(
        name="stddev",
        title="Standard deviation",
        help="Sample standard deviation of the ordinary values.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.KS,
        panel_row=MetricDisplay("Standard deviation"),
    ),
    MetricSpec(
        name="mean_shift",
        title="Mean shift",
        help="Mean minus baseline mean, in baseline standard deviations.",
        kind="covariate",
        subject=Subject.NUMERIC_FEATURES,
        significance=Significance.MEAN,
        direction=Direction.EITHER,
        explained_by="mean",
        column=MetricDisplay("Mean shift", "+z.2f"),
    ),
    MetricSpec(
        name="missing_ratio",
        title="Missing ratio",
        help="Share of events in which the feature is missing.",
        kind="data_fault",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.SHARE,
        range="fraction",
        share_of=("missing",),
        column=MetricDisplay("Missing", ".1%"),
        panel_row=MetricDisplay("Missing", ".1%"),
    ),
    MetricSpec(
        name="invalid_ratio",
        title="Invalid ratio",
        help="Share of events in which the feature has an unusable value.",
        kind="data_fault",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.SHARE,
        range="fraction",
        share_of=("invalid",),
        column=MetricDisplay("Invalid", ".1%"),
        panel_row=MetricDisplay("Invalid", ".1%"),
    ),
    MetricSpec(
        name="unseen_ratio",
        title="Unseen ratio",
        help="Share of events with a category that the baseline never had.",
        kind="data_fault",
        subject=Subject.CATEGORICAL_FEATURES,
        significance=Significance.SHARE,
        range="fraction",
        share_of=("unseen",),
        column=MetricDisplay("Unseen", ".1%"),
        panel_row=MetricDisplay("New categories", ".1%"),
    ),
    MetricSpec(
        name="missing_shift",
        title="Missing shift",
        help="Share of missing plus invalid, minus the baseline's share.",
        kind="data_fault",
        subject=Subject.EVERY_FEATURE,
        significance=Significance.SHARE,
        direction=Direction.EITHER,
        range="fraction",
        share_of=("missing", "invalid"),
    ),
    MetricSpec(
        name="points_shift",
        title="Points shift",
        help="With a scorecard: the change in the characteristic's mean points.",
        kind="covariate",
        subject=Subject.SCORECARD_FEATURES,
        significance=Significance.BINS,
        direction=Direction.EITHER,
        column=MetricDisplay("Points shift", "+z.2f"),
    ),
    MetricSpec(
        name="prediction_mean",
        title="Prediction mean",
        help="Mean score.",
        kind="prediction",
        subject=Subject.SCORE,
        significance=Significance.MEAN,
        range="any",
        score_statistic="mean",
        explained_by="mean",
    ),
    MetricSpec(
        name="prediction_shift",
        title="Prediction shift",
        help="Mean score minus the baseline's, in baseline standard deviations.",
        kind="prediction",
        subject=Subject.SCORE,
        significance=Significance.MEAN,
        direction=Direction.EITHER,
        score_statistic="mean_shift",
        explained_by="mean",
    ),
    MetricSpec(
        name="bad_rate_excess",
        title="Bad rate excess",
        help="The cohort's bad rate over the expected one, minus 1.",
        kind="prior",
        subject=Subject.COHORT,
        significance=Significance.OUTCOMES,
    ),
    MetricSpec(
        name="auc_drop",
        title="AUC drop",
        help="The expected AUC minus the cohort's.",
        kind="concept",
        subject=Subject.COHORT,
        significance=Significance.OUTCOMES,
        range="fraction",
    ),
    MetricSpec(
        name="diagnosis",
        title="Shift",
        help="1 while that kind of drift is found; else 0.",
        kind="concept",
        subject=Subject.COHORT,
        significance=Significance.OUTCOMES,
        kind_ranks={"prior": 1.0, "concept": 2.0},
    ),
)

METRICS = {spec.name: spec for spec in _SPECS}
SCANS = tuple(spec for spec in _SPECS if spec.scan_of)
COLUMNS = {spec.name: spec.column for spec in _SPECS if spec.column}
PANEL_ROWS = {spec.name: spec.panel_row for spec in _SPECS if spec.panel_row}
