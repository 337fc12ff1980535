"""The templates. Jinja escapes all text, so users' names stay text."""

import jinja2

from streamdrift.outputs import outcomes, wording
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
    "outcomes": outcomes,
    "performance_charts": performance_charts,
}
TEMPLATES.filters |= {
    "amount": wording.amount,
    "short": lambda value: f"{value:.3g}" if abs(value) < 100 else wording.amount(value),
    "show": lambda value, form: "\N{EN DASH}" if value is None else format(value, form),
}
