"""Turn a table's rows into events in a baseline's histogram layout, as messages are."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from streamdrift.core.baseline.build import refuse_few_loans
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import find_column, fold, match_column
from streamdrift.core.baseline.spelling import known_spellings, spelling_problem
from streamdrift.core.evaluation.rows import LabelledEvents
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.report.periods import InputTotals
from streamdrift.core.values import times
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.loans import DistinctLoans
from streamdrift.errors import InputError, nearest
from streamdrift.inputs.files import cells
from streamdrift.inputs.files.dates import AmbiguousDatesError, DateReader
from streamdrift.inputs.files.numerals import is_formatted
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.outcomes import FileOutcomes, LabelOptions
from streamdrift.inputs.files.tables import Data, data_name, read_chunks
from streamdrift.inputs.files.unreadable_times import UnreadableTimes

_MAX_NAMED_FEATURES = 10
_MAX_NEW_VALUES = 1000  # of a feature, kept to be compared with the baseline's spelling


@dataclass(frozen=True)
class RowSelection:
    """Says which rows count, how their times are read, and where their outcomes are."""

    zone: tzinfo
    times: Literal["needed", "if readable"]
    labelling: LabelOptions
    roles: Mapping[str, str] = field(default_factory=dict)  # columns, if not the baseline's
    where: Mapping[str, Callable[[object], bool]] = field(default_factory=dict)


class FileEvents:
    """Gives a table's rows as labelled events, chunk by chunk.

    It can be iterated once. After that, `source` accounts for every row.
    """

    def __init__(
        self,
        data: Data,
        reference: CompiledBaseline,
        read_options: ReadOptions,
        selection: RowSelection,
    ) -> None:
        self._data, self._reference, self._selection = data, reference, selection
        baseline, self._place = reference.baseline, data_name(data)
        label = baseline.label and baseline.label.column
        roles = {"id": baseline.id, "time": baseline.time, "label": label, **selection.roles}
        self._roles = {role: name for role, name in roles.items() if name}
        self._outcomes = FileOutcomes(
            selection.labelling, baseline, self._roles, read_options, selection.zone
        )
        self.policy = self._outcomes.policy  # fitted to the labels' dates
        self.matured = self.policy.dated  # or else the outcomes may be incomplete
        self._joined = selection.labelling.data is not None
        if self._joined:
            self._roles.pop("label", None)
        self._read_options = self._for_baseline(read_options)
        self._dates: DateReader | None = None
        self._problems: list[str] = []
        self._rows = self._filtered = 0
        self._unreadable = UnreadableTimes()
        self._future_rows = self._dated_rows = 0
        self._any_value = False
        self._new_values: dict[str, set[str]] = {}  # by feature: unseen or invalid

    def _for_baseline(self, read_options: ReadOptions) -> ReadOptions:
        """Adapt the options to read only the columns in use, and as the baseline read them.

        A category such as $500 was not taken for an amount then, so it must not be now.
        """
        layout, others = self._reference.layout, [*self._roles.values(), *self._selection.where]
        names = {
            each.name: pl.Series(known_spellings(each), dtype=pl.String)
            for each in layout.categorical
        }
        spelled = set(map(fold, [*names, *others]))
        needed = spelled | {fold(each.name) for each in layout.numeric}
        return replace(
            read_options,
            verbatim=[name for name, known in names.items() if is_formatted(known).any()],
            needed=lambda name: fold(name) in needed,
            amounts=lambda column: fold(column.name) not in spelled,
            holds_codes=self._holds_rare_codes,
            note=lambda sentence: self._problems.append(sentence),
        )

    def _holds_rare_codes(self, column: pl.Series) -> bool:
        """Tell whether a cell that looks like an amount is one of the baseline's categories."""
        layout = self._reference.layout
        for row, feature in enumerate(layout.categorical):
            if fold(feature.name) == fold(column.name):
                distinct = column.drop_nulls().unique()
                formatted = distinct.filter(is_formatted(distinct)).to_list()
                return bool(
                    (layout.category_cells(row, formatted) != layout.unseen_cell[row]).any()
                )
        return False

    def __iter__(self) -> Iterator[LabelledEvents]:
        columns: dict[str, str] = {}
        loans = DistinctLoans()
        for chunk in read_chunks(self._data, self._read_options):
            if not self._rows:
                columns = self._feature_columns(chunk.columns)
                self._roles = self._role_columns(chunk.columns)
            wanted, instants = self._matches_where(chunk), self._instants(chunk)
            self._filtered += int((~wanted).sum())
            row_numbers = np.arange(chunk.height) + self._rows + 1
            if self._selection.times == "needed":
                timeless = np.flatnonzero(wanted & (instants == times.UNREADABLE_TIME))
                self._unreadable.add(chunk[self._roles["time"]][timeless], row_numbers[timeless])
                wanted[timeless] = False
            self._rows += chunk.height
            if not wanted.all():
                chunk, instants = chunk.filter(wanted), instants[wanted]
            if chunk.height:
                batch = self._batch(chunk, columns)
                latest_ms = self._selection.labelling.now_ms + times.MAX_ZONE_OFFSET_MS
                self._dated_rows += int((instants != times.UNREADABLE_TIME).sum())
                self._future_rows += int((instants > latest_ms).sum())
                loans += DistinctLoans.of(batch.loans)
                named = {role: chunk[name] for role, name in self._roles.items()}
                codes = self._outcomes.outcome_codes(
                    named, batch.loans, instants, row_numbers[wanted]
                )
                yield LabelledEvents(batch, instants, codes)
        if self._filtered == self._rows:
            raise InputError(f"No row of {self._place} matches the model's `where`.")
        time, matching = self._roles.get("time", ""), self._rows - self._filtered
        self._unreadable.refuse_majority(self._place, time, matching)
        self._unreadable.refuse_misspelled(self._place, time, matching)
        if not self._any_value:
            cause = "every value of every feature is missing or invalid."
            explained = " ".join([cause, *self._spelling_problems()])
            raise InputError(f"Nothing in {self._place} can be read: {explained}")
        counted = self.source.events
        refuse_few_loans(self._roles.get("id", ""), loans.share_of(counted) * counted, counted)
        self._outcomes.finish()

    def _feature_columns(self, names: list[str]) -> dict[str, str]:
        """Find each feature's column. Only a feature that is not reported may be absent."""
        reference = self._reference
        columns = {name: match_column(name, names) for name in reference.rows}
        if score := self._roles.get("score"):
            columns[str(reference.baseline.score)] = find_column("score", score, names)
        absent = [name for name in reference.reported if not columns[name]]
        if absent:
            spare = [name for name in names if name not in columns.values()]
            hints = ((name, nearest(name, spare)) for name in absent[:_MAX_NAMED_FEATURES])
            listed = ", ".join(
                f"{n!r} (nearest: {hint!r})" if hint else repr(n) for n, hint in hints
            )
            unnamed = len(absent) - _MAX_NAMED_FEATURES
            more = f" and {unnamed} more" if unnamed > 0 else ""
            raise InputError(
                f"{self._place} lacks the baseline's {listed}{more}. Rename the column, or exclude "
                "the feature."
            )
        return {feature: name for feature, name in columns.items() if name}

    def _role_columns(self, names: list[str]) -> dict[str, str]:
        """Find each role's column, and refuse the lack of one that is named or needed."""
        found = {role: match_column(name, names) for role, name in self._roles.items()}
        for role in self._selection.roles.keys() & found.keys():
            find_column(role, self._roles[role], names)
        if self._joined and not found.get("id"):
            raise InputError(f"--labels needs ids in {self._place}. Name their column with --id.")
        if self._selection.times == "needed" and not found.get("time"):
            lacks = f" has no column {self._roles['time']!r}" if "time" in found else " needs dates"
            raise InputError(f"{self._place}{lacks}. Name the column of dates with --time.")
        if "id" in found and not found["id"]:
            self._problems.append(
                f"There is no id column {self._roles['id']!r}, so each row is taken to be a "
                "different loan. Name it with --id."
            )
        if "label" in found and not found["label"]:
            self._problems.append(
                f"No outcomes are judged: there is no column {self._roles['label']!r}, and no "
                "--labels."
            )
        if time := found.get("time"):
            self._dates = DateReader(self._data, time, self._read_options)
        return {role: name for role, name in found.items() if name}

    def _matches_where(self, chunk: pl.DataFrame) -> Mask:
        """Tell which rows match `where`, in shape (rows,), and refuse a table without its field."""
        wanted = np.ones(chunk.height, dtype=bool)
        for key, accepts in self._selection.where.items():
            name = match_column(key, chunk.columns)
            if name is None:
                hint = nearest(key, chunk.columns)
                field = f"{key!r} (nearest: {hint!r})" if hint else repr(key)
                raise InputError(f"`where` needs the field {field}, which {self._place} lacks.")
            if name != key:
                self._problems.append(
                    f"`where` names {key!r}, which {self._place} spells {name!r}. The monitor "
                    "needs the exact spelling: if messages spell it so too, it counts none of them."
                )
            levels = cells.levels(chunk[name])
            wanted &= np.array(list(map(accepts, levels.values)))[levels.codes]
        return wanted

    def _instants(self, chunk: pl.DataFrame) -> Ints:
        """Return the times, in shape (rows,). Ambiguous dates fail only if times are needed."""
        if self._dates:
            try:
                return self._dates.instants(chunk[self._roles["time"]], self._selection.zone)
            except AmbiguousDatesError:
                if self._selection.times == "needed":
                    raise
                self._dates = None
        return np.full(chunk.height, times.UNREADABLE_TIME)

    def _batch(self, chunk: pl.DataFrame, columns: Mapping[str, str]) -> EventBatch:
        """Bin a chunk's features, and keep the values that the baseline does not know."""
        layout, nothing = self._reference.layout, pl.repeat(None, chunk.height, eager=True)

        def column(name: str | None) -> pl.Series:
            return chunk[name] if name else nothing

        numbers = np.empty((len(layout.numeric), chunk.height))  # (numeric features, rows)
        for row, numeric in enumerate(layout.numeric):
            numbers[row] = cells.numbers(column(columns.get(numeric.name)))
            if known_spellings(numeric) and np.isinf(numbers[row]).any():
                invalid = np.isinf(numbers[row])
                found = cells.levels(chunk[columns[numeric.name]].filter(invalid))
                self._keep_new_values(numeric.name, found.frequency)
        self._any_value = self._any_value or bool(np.isfinite(numbers).any())
        levels = [cells.levels(column(columns.get(each.name))) for each in layout.categorical]
        categories = np.empty((len(levels), chunk.height), np.int64)  # (categorical ones, rows)
        for row, each in enumerate(levels):
            cell_of_level = layout.category_cells(row, each.names)
            categories[row] = cell_of_level[each.codes]
            unseen = np.flatnonzero(cell_of_level == layout.unseen_cell[row]).tolist()
            names = (str(each.names[at]) for at in unseen if each.frequency[str(each.names[at])])
            self._keep_new_values(layout.categorical[row].name, names)
            self._any_value = self._any_value or bool(each.frequency)
        ids = self._roles.get("id")
        loans = cells.loans(chunk[ids]) if ids else np.zeros(chunk.height, np.uint64)
        return layout.batch_of_cells(
            numbers, categories, lambda row, at: levels[row].names[levels[row].codes[at]], loans
        )

    def _keep_new_values(self, feature: str, names: Iterable[str]) -> None:
        kept = self._new_values.setdefault(feature, set())
        kept.update(islice(names, _MAX_NEW_VALUES - len(kept)))

    def _spelling_problems(self) -> list[str]:
        features, reported = self._reference.layout.features, self._reference.reported
        problems = (
            spelling_problem(features[row], self._new_values[name])
            for name, row in reported.items()
            if self._new_values.get(name)
        )
        return list(islice(filter(None, problems), _MAX_NAMED_FEATURES))

    @property
    def source(self) -> InputTotals:
        """The counts of rows used, filtered and rejected, with the notes on the data."""
        problems = [
            *dict.fromkeys(self._problems),
            *self._spelling_problems(),
            *self._outcomes.problems,
        ]
        if 2 * self._future_rows > self._dated_rows:
            problems.append(
                f"{self._future_rows:,} of {self._dated_rows:,} dates in {self._roles['time']!r} "
                "lie in the future. Is this the time of scoring? SAS and Stata count from 1960, so "
                "their times read ten years late if they are exported as bare numbers."
            )
        timeless = self._unreadable.count
        if timeless:
            problems.append(
                f"{timeless:,} of {self._rows:,} rows have no readable time, and are left out. "
                f"{self._unreadable.cause}"
            )
        return InputTotals(
            name=self._place,
            events=self._rows - self._filtered - timeless,
            rejected={"bad_time": timeless, **self._outcomes.rejected},
            filtered=self._filtered,
            problems=tuple(problems),
        )
