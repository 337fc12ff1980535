"""Write PromQL that reads the monitor's own labels, whichever labels its scrape target has.

When a target has a label of the same name as a scraped one, such as the pod label `tier`,
Prometheus stores the target's value as `tier` and the monitor's as `exported_tier`, unless the job
sets `honor_labels`. So the monitor's value is `exported_tier` if that exists, and else `tier`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from streamdrift.outputs.prometheus.catalogue import PREFIX


def quoted(text: str) -> str:
    """Return a PromQL string literal. JSON's escapes are valid in one."""
    return json.dumps(text, ensure_ascii=False)


def any_of(names: Iterable[str]) -> str:
    """Return a regular expression, in Prometheus's syntax, that matches exactly these names."""
    return "|".join(re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", name) for name in names)


@dataclass(frozen=True)
class Matcher:
    """A test of one of the monitor's labels against a regular expression."""

    label: str
    pattern: str
    negated: bool = False

    def alternatives(self) -> tuple[str, str]:
        """Return the test for a series that kept the label, and for one where it was renamed."""
        renamed, pattern = f"exported_{self.label}", quoted(self.pattern)
        if self.negated:
            return f'{self.label}!~{pattern}, {renamed}=""', f'{renamed}!~{pattern}, {renamed}!=""'
        return f'{self.label}=~{pattern}, {renamed}=""', f"{renamed}=~{pattern}"


def selectors(metric: str, *matchers: Matcher) -> list[str]:
    """Return selectors that together find each matching series once, with its labels as stored."""
    combinations = product(*(matcher.alternatives() for matcher in matchers))
    return [f"{PREFIX}{metric}{{{', '.join(tests)}}}" for tests in combinations]


def aggregate(operator: str, labels: Sequence[str], expressions: Iterable[str]) -> str:
    """Aggregate the series of all the expressions by the monitor's own values of the labels."""
    series = " or ".join(expressions)
    for label in labels:
        # The flag lets the dot match a line break, which a feature's name may hold.
        series = f'label_replace({series}, "{label}", "$1", "exported_{label}", "(?s)(.+)")'
    return f"{operator} by ({', '.join(labels)}) ({series})"
