"""The parts of the manual that come from the code. `make generate` rewrites them."""

import re
import textwrap
from pathlib import Path

from streamdrift.core.alerts.rules import TIERS, default_rules
from streamdrift.core.report.runbook import RUNBOOK
from streamdrift.core.schema.metrics import METRICS
from streamdrift.core.schema.scope import RollingCohort, RollingWindow
from streamdrift.core.values.times import DAY, HOUR
from streamdrift.outputs.prometheus.catalogue import CATALOGUE

FOLDER = Path(__file__).parent


def table(*rows):
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


def metrics():
    rows = ([f"`{each.name}`", ", ".join(each.labels), each.help] for each in CATALOGUE)
    return table(["Name", "Labels", "Meaning"], *rows)


def rules():
    def kind(rule):
        return "as found" if METRICS[rule.metric].kind_ranks else f"`{METRICS[rule.metric].kind}`"

    rows = (
        [
            f"`{rule.metric}`",
            kind(rule),
            *(rule.windows or [RollingCohort.name]),
            *map(rule.limit, TIERS),
        ]
        for rule in default_rules([RollingWindow("shortest", HOUR), RollingWindow("long", DAY)])
    )
    return table(["Metric", "Kind", "Windows", *TIERS], *rows)


def runbook():
    def section(kind, entry):
        steps = (
            textwrap.fill(f"{at}. {step}", 100, subsequent_indent="   ")
            for at, step in enumerate(entry.steps, start=1)
        )
        return f"### `{kind}`: {entry.headline}\n\n{entry.action}\n\n" + "\n".join(steps)

    return "\n\n".join(section(*each) for each in RUNBOOK.items())


def pages():
    """Each page's text, with its generated parts current."""
    parts = {part.__name__: part() for part in (metrics, rules, runbook)}
    marked = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return {
        path: marked.sub(
            lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}", path.read_text("utf-8")
        )
        for path in FOLDER.glob("*.md")
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
