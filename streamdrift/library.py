"""What `import streamdrift` offers."""

import inspect
import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from os import PathLike
from pathlib import Path
from time import time_ns
from typing import Any, Literal, ParamSpec, TypeVar

import narwhals as nw

from streamdrift.config.fields import parse_zone
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.evaluation.periods import By, parse_by
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.schema import baseline as frozen
from streamdrift.errors import InputError, listing, parsed
from streamdrift.inputs.baseline_file import fingerprint_of, read_baseline
from streamdrift.inputs.dataframes import (
    Backend,
    as_data,
    as_scorecard,
    as_table,
    backend_of,
    zone_of,
)
from streamdrift.inputs.files.options import DateOrder, DecimalMark, ReadOptions
from streamdrift.offline import baseline as building
from streamdrift.offline import compare as comparing
from streamdrift.outputs import tables
from streamdrift.outputs.saving import save
from streamdrift.outputs.status import status_json

Table = Any  # a pandas, polars or Arrow table; as an argument, also a file's path or a list of them
Name = str | int  # pandas numbers the columns of a table that has no names
Names = Name | Sequence[Name]
File = str | PathLike[str]

P = ParamSpec("P")
T = TypeVar("T")

_QUOTED_OR_FLAG = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")  # the user's own text
    | (?<![^\s(])--special[ =](?:(?P<column>(?:(?!--)[^=])+)=)?(?P<codes>N,N|-?\d(?:[-+,.e]*\d)*)
    | (?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)
      (?:[ ](?P<value>dmy|mdy|ymd|point|comma|good|utf-16)\b)?""",
    re.VERBOSE,
)


def _in_keywords(message: str) -> str:
    """Rewrite the command's flags in a message as the library's keywords.

    The code below the library serves the commands too, and words its messages for them.
    """
    return _QUOTED_OR_FLAG.sub(_as_keyword, message)


def _as_keyword(found: re.Match[str]) -> str:
    if found["codes"]:
        codes = f"[{found['codes'].replace(',', ', ')}]"
        return (
            f"special={{{found['column']!r}: {codes}}}" if found["column"] else f"special={codes}"
        )
    keyword = (found["flag"] or "").replace("-", "_")
    if not any(keyword in inspect.signature(each).parameters for each in (build_baseline, compare)):
        return found[0]
    return f'{keyword}="{found["value"]}"' if found["value"] else f"`{keyword}`"


def _errors_in_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Make the function's InputErrors name keywords in place of flags."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            error.args = (_in_keywords(str(error)),)
            raise

    return call


class Baseline:
    """Frozen bins and counts. `skipped` gives the reason for each column that was left out."""

    def __init__(
        self, content: frozen.FrozenBaseline, fingerprint: str, skipped: Mapping[str, str]
    ):
        self._reference = CompiledBaseline.of(content, fingerprint)
        self.fingerprint, self.rows = fingerprint, content.rows
        self.skipped = {name: _in_keywords(reason) for name, reason in skipped.items()}
        self.features = [feature.name for feature in content.features]

    def save(self, path: File) -> None:
        """Write the file that the commands and the monitor read."""
        building.save_baseline(self._reference.baseline, Path(path).expanduser())

    def __repr__(self) -> str:
        skipped = f"; skipped {listing(self.skipped)}" if self.skipped else ""
        return f"<Baseline of {self.rows:,} rows: {listing(self.features)}{skipped}>"


class Comparison:
    """The tables are of the same kind as the data; for a file, polars."""

    def __init__(self, report: PeriodReport, backend: Backend) -> None:
        self._report, self._backend = report, backend

    @property
    def tier(self) -> str | None:
        """The highest tier that any period reached."""
        return self._report.alerts[0].tier if self._report.alerts else None

    @property
    def problems(self) -> Sequence[str]:
        """What was amiss with the data, such as rows without a readable date."""
        return tuple(map(_in_keywords, self._report.source.problems))

    @property
    def windows(self) -> Table:
        """A row for each period."""
        return self._table(tables.windows(self._report))

    @property
    def features(self) -> Table:
        """A row for each period and feature, with every statistic."""
        return self._table(tables.features(self._report))

    @property
    def bins(self) -> Table:
        """A row for each period, feature and bin."""
        return self._table(tables.bin_counts(self._report))

    @property
    def alerts(self) -> Table:
        """A row for each alert, worst first."""
        return self._table(tables.alerts(self._report))

    @property
    def cohorts(self) -> Table:
        """A row for each period that has outcomes, with its performance and diagnosis."""
        return self._table(tables.cohorts(self._report))

    @property
    def bands(self) -> Table:
        """A row for each such period and score band, with its calibration."""
        return self._table(tables.bands(self._report))

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        document: dict[str, Any] = json.loads(status_json([self._report]))
        return document

    def save_html(self, path: File) -> None:
        """Write the monitoring pack."""
        from streamdrift.outputs.html.pack import pack

        save(pack([self._report], time_ns() // 1_000_000), Path(path).expanduser())

    def _table(self, rows: tables.TableRows) -> Table:
        kinds = {str: nw.String, int: nw.Int64, float: nw.Float64, bool: nw.Boolean}
        columns = {name: [row.get(name) for row in rows.rows] for name in rows.kinds}
        return as_table(
            columns, {n: kinds[kind]() for n, kind in rows.kinds.items()}, self._backend
        )

    def __repr__(self) -> str:
        verdict = self._report.verdict
        text = " ".join([f"{verdict.headline}.", *verdict.notes])
        return f"<Comparison: {_in_keywords(text)}>"

    def _repr_html_(self) -> str:
        from streamdrift.outputs.html.pack import notebook

        return notebook(self._report)


def _name(name: Name | None) -> str | None:
    return None if name is None else str(name)


def _names(names: Names | None) -> list[str]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]


def _roles(
    score: Name | None, label: Name | None, id: Name | None, time: Name | None
) -> BaselineOptions:
    return BaselineOptions(score=_name(score), label=_name(label), id=_name(id), time=_name(time))


def _listed(given: object) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [] if given is None else [given]


@_errors_in_keywords
def build_baseline(
    data: Table,
    *,
    score: Name | None = None,
    label: Name | None = None,
    id: Name | None = None,
    time: Name | None = None,
    bad: object = (),
    higher_is: Literal["bad", "good"] | None = None,
    features: Names = (),
    exclude: Names = (),
    categorical: Names = (),
    special: float | Sequence[float] | Mapping[Name, float | Sequence[float]] = (),
    bins: int = 10,
    binning: Literal["quantile", "width"] = "quantile",
    scorecard: Any = None,
    encoding: str = "utf-8",
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
) -> Baseline:
    """Freeze bins and counts. The arguments are the options of `streamdrift baseline`."""
    codes: Mapping[Any, object] = special if isinstance(special, Mapping) else {None: special}
    read_options = ReadOptions(encoding, decimal, sheet=sheet)
    options = replace(
        _roles(score, label, id, time),
        bad=list(map(str, _listed(bad))),
        higher_is=higher_is,
        features=_names(features),
        exclude=_names(exclude),
        categorical=_names(categorical),
        special={
            _name(k): [parsed("special", float, c) for c in _listed(v)] for k, v in codes.items()
        },
        bins=parsed("bins", int, bins),
        binning=binning,
        scorecard=()
        if scorecard is None
        else as_scorecard(scorecard, ReadOptions(encoding, decimal)),
    )
    made = building.build_baseline(as_data(data), options, read_options)
    for note in made.notes:
        warnings.warn(_in_keywords(note), stacklevel=3)  # the caller is above the decorator
    return Baseline(made.baseline, fingerprint_of(made.baseline), made.skipped)


def load_baseline(path: File) -> Baseline:
    """Read a file that `Baseline.save` or `streamdrift baseline` wrote."""
    return Baseline(*read_baseline(Path(path).expanduser()), {})


@_errors_in_keywords
def compare(
    baseline: Baseline,
    data: Table,
    *,
    by: By | None = None,
    time: Name | None = None,
    id: Name | None = None,
    score: Name | None = None,
    label: Name | None = None,
    labels: Table = None,
    label_time: Name | None = None,
    horizon: int | str = 90,
    grace: int | str = 14,
    if_absent: Literal["good"] | None = None,
    bad: object = (),
    timezone: str | None = None,
    features: Names = (),
    exclude: Names = (),
    name: str = "model",
    date_order: DateOrder | None = None,
    encoding: str = "utf-8",
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
) -> Comparison:
    """Measure and judge the data. The arguments are the options of `streamdrift compare`."""
    if not isinstance(baseline, Baseline):
        raise InputError("Give a baseline first, from `build_baseline` or `load_baseline`.")
    if (bad := list(map(str, _listed(bad)))) and baseline._reference.baseline.label:
        raise InputError("`bad` is part of this baseline. Build it again to change that.")
    rows, now_ms = as_data(data, text_as_categories=True), time_ns() // 1_000_000
    roles = _roles(score, label, id, time).roles
    time_column = roles.get("time", baseline._reference.baseline.time)
    read_options = ReadOptions(encoding, decimal, sheet=sheet, date_order=date_order)
    own = None if timezone else zone_of(data, rows, time_column, read_options)
    zone = own or parsed("timezone", parse_zone, timezone or "UTC")
    outcomes = None if labels is None else as_data(labels)
    report = comparing.compare(
        name,
        comparing.narrowed(baseline._reference, _names(features), _names(exclude)),
        rows,
        None if by is None else parse_by(by),
        zone,
        roles,
        comparing.labelling(
            now_ms, zone, outcomes, _name(label_time), (horizon, grace), if_absent, bad
        ),
        read_options,
    )
    return Comparison(report, backend_of(data))
