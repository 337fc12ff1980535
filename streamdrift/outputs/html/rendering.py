"""The templates. Jinja escapes all text, so users' names stay text."""

import jinja2

from streamdrift.core.report import figures, wording
from streamdrift.outputs.html.performance import performance_charts

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {
    "wording": wording,
    "outcomes": figures,
    "performance_charts": performance_charts,
}
TEMPLATES.filters |= {
    "amount": wording.amount,
    "short": lambda value: f"{value:.3g}" if abs(value) < 100 else wording.amount(value),
    "show": lambda value, form: (
        format(value, form) if form and value is not None else wording.amount(value)
    ),
}
