"""Answer each path that the HTTP server offers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from http import HTTPStatus
from importlib.resources import files

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from streamdrift.core.report.monitor import MonitorReport
from streamdrift.outputs.html import views
from streamdrift.outputs.prometheus.exposition import Exposition
from streamdrift.outputs.prometheus.metrics import exposition
from streamdrift.outputs.status import status_json

_ASSETS = {
    "/static/page.css": ("streamdrift.outputs.html", "static/page.css", "text/css"),
    "/static/draw.js": ("streamdrift.outputs.html", "static/draw.js", "text/javascript"),
    "/static/page.js": ("streamdrift.outputs.html", "static/page.js", "text/javascript"),
    "/static/plotly.min.js": ("plotly", "package_data/plotly.min.js", "text/javascript"),
}


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK
    cache: str = "no-store"


@cache
def _asset(path: str) -> Response:
    package, name, content_type = _ASSETS[path]
    lasting = "max-age=86400" if package == "plotly" else "no-cache"
    return Response(files(package).joinpath(name).read_bytes(), content_type, cache=lasting)


def _html(text: str) -> Response:
    return Response(text.encode(errors="replace"), "text/html")


class Routes:
    """Turns a request's path and query into a response, from the latest reports."""

    def __init__(
        self, reports: Callable[[], Sequence[MonitorReport]], turning: Callable[[], bool]
    ) -> None:
        self._reports, self._turning = reports, turning
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        # Each is rendered once for a set of reports, however often it is asked for.
        self._metrics = lru_cache(1)(partial(exposition, writer=Exposition()))
        self._status = lru_cache(1)(status_json)
        self._page = lru_cache(2)(views.status_page)

    def answer(self, path: str, query: Mapping[str, str]) -> Response:
        reports = tuple(self._reports())
        match path:
            case "/metrics":
                body = self._metrics(reports) + generate_latest(self._process)
                return Response(body, "text/plain; version=0.0.4")
            case "/api/v1/status":
                return Response(self._status(reports), "application/json")
            case "/healthz" if not self._turning():
                return Response(
                    b"A model's loop is stuck.\n", status=HTTPStatus.SERVICE_UNAVAILABLE
                )
            case "/healthz" | "/readyz":  # serving starts only once every model has a report
                return Response(b"ok\n")
            case "/":
                return _html(self._page(reports, query.get("model"), query.get("window")))
            case "/feature":
                name = query.get("name", "")
                for report in reports:
                    if report.model == query.get("model") and name in report.reference.reported:
                        return _html(views.feature_panel(report, query.get("window"), name))
            case "/runbook":
                return _html(views.runbook_page())
            case _ if path in _ASSETS:
                return _asset(path)
        return Response(b"Not found. The status page is at /.\n", status=HTTPStatus.NOT_FOUND)
