"""Find the outcomes of a file's rows, in a column of their own or in a file joined on the id."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np
import polars as pl

from streamdrift.core.baseline.options import find_column, fold, match_column
from streamdrift.core.evaluation.rows import NOT_JUDGED
from streamdrift.core.outcomes.join import LabelIndex, apply_absence, find
from streamdrift.core.outcomes.labels import LABEL_REJECTIONS, Labels, meanings, usable_labels
from streamdrift.core.outcomes.maturity import known_until, last_mature_day
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.predictions import GOOD, UNLABELLED, OutcomeCodes
from streamdrift.core.outcomes.reporting import LabelDays
from streamdrift.core.schema.baseline import FrozenBaseline
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.parsing import BLANKS, category
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME
from streamdrift.core.values.times import (
    ABSENT_TIME,
    MAX_ZONE_OFFSET_MS,
    UNREADABLE_TIME,
    date_of,
    day_start,
)
from streamdrift.errors import InputError, listing, suggest
from streamdrift.inputs.files import cells
from streamdrift.inputs.files.dates import DateReader
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.quoting import UnusableCells
from streamdrift.inputs.files.tables import Data, data_name, read_chunks
from streamdrift.inputs.files.unreadable_times import UnreadableTimes

_NO_LIMIT_MS = 2**62


@dataclass(frozen=True)
class LabelOptions:
    """Says where the outcomes are, and by which policy they count."""

    now_ms: int
    data: Data | None = None  # if they are not in the rows
    columns: Mapping[str, str] = field(default_factory=dict)  # of `data`: id, label, label-time
    bad: Sequence[str] = ()  # if the baseline has no labels
    policy: OutcomePolicy = field(default_factory=OutcomePolicy)
    waits: bool = False  # whether undated labels, too, count only once their day has matured
    sheet: str | None = None


class FileOutcomes:
    """Gives each row its outcome, and accounts for the labels that cannot be used."""

    def __init__(
        self,
        labelling: LabelOptions,
        baseline: FrozenBaseline,
        roles: Mapping[str, str],
        read_options: ReadOptions,
        zone: tzinfo,
    ) -> None:
        """Read the labels' own file, if there is one.

        `roles` names the columns of the rows, and by default those of that file too.
        """
        self._definition, self.policy = baseline.label, labelling.policy
        self._bad = [str(category(each)) for each in labelling.bad]
        self._unknown = UnusableCells()
        self._any_usable = False
        self._rejected: Counter[str] = Counter()
        self._seen: Counter[str] = Counter()
        self._notes: list[str] = []
        self._label_index: LabelIndex | None = None
        self._too_recent = 0
        self._known_ms = labelling.now_ms
        self._latest_ms = labelling.now_ms + MAX_ZONE_OFFSET_MS
        if labelling.data is not None:
            self._place = data_name(labelling.data)
            names = {"id": [roles.get("id"), baseline.id], "label": [roles.get("label")]}
            labels = Labels.join(
                list(self._read_labels(labelling, labelling.data, names, read_options, zone))
            )
            if not len(labels):
                problems = " ".join(self._rejection_notes())
                raise InputError(f"{self._place} has no usable label. {problems}".strip())
            if self.policy.dated:
                self._fit_to_dates(labels)
            self._index_labels(labels)
        self._mature_ms = _NO_LIMIT_MS
        if labelling.waits or self.policy.dated:
            self._last_day = last_mature_day(self.policy, labelling.now_ms, self._known_ms + 1)
            self._mature_ms = day_start(self._last_day + 1, zone)

    def _read_labels(
        self,
        labelling: LabelOptions,
        data: Data,
        usual: Mapping[str, Sequence[str | None]],
        read_options: ReadOptions,
        zone: tzinfo,
    ) -> Iterator[Labels]:
        """Give the usable labels of each chunk. `usual` lists, by role, the columns to look for."""
        given = labelling.columns
        choices = {role: [name for name in names if name] for role, names in usual.items()}
        choices |= {role: [name] for role, name in given.items()}
        role = next((role for role, names in choices.items() if not names), None)
        if role:
            raise InputError(f"--labels: say which column is the {role}, with --{role}.")
        wanted = {fold(name) for names in choices.values() for name in names}
        sheet = labelling.sheet or read_options.sheet
        read_options = replace(
            read_options, features_at=None, sheet=sheet, needed=lambda n: fold(n) in wanted
        )
        columns: dict[str, str] = {}
        unreadable, rows = UnreadableTimes(), 0
        for chunk in read_chunks(data, read_options):
            if not columns:
                columns = {r: self._column(r, names, chunk.columns) for r, names in choices.items()}
                dates = DateReader(data, columns.get("label-time", ""), read_options)
            row_numbers = np.arange(chunk.height) + rows + 1
            rows += chunk.height
            outcome_codes, times = self._codes_of(chunk[columns["label"]], row_numbers), None
            loans = cells.loans(chunk[columns["id"]])
            if self.policy.dated:
                spelled = chunk[columns["label-time"]]
                blank = spelled.cast(pl.String).is_in(BLANKS).fill_null(True).to_numpy()
                times = np.where(blank, ABSENT_TIME, dates.instants(spelled, zone))
                undated = np.flatnonzero((times == UNREADABLE_TIME) & (outcome_codes != NOT_JUDGED))
                unreadable.add(spelled[undated], row_numbers[undated])
            filled = np.flatnonzero(outcome_codes != NOT_JUDGED)
            labels, rejected = usable_labels(
                loans[filled],
                outcome_codes[filled],
                None if times is None else times[filled],
                zone,
                latest_ms=self._latest_ms,
            )
            self._rejected += rejected
            yield labels
        unreadable.refuse_misspelled(self._place, columns.get("label-time", ""), rows)

    def _column(self, role: str, choices: Sequence[str], names: Sequence[str]) -> str:
        name = next((each for each in choices if match_column(each, names)), choices[0])
        try:
            return find_column(role, name, names)
        except InputError as error:
            raise InputError(f"{self._place}: {error}") from None

    def _index_labels(self, labels: Labels) -> None:
        """Index the labels by loan, and question a list of only defaults or of repeated ids."""
        self._label_index = label_index = LabelIndex(labels, self.policy)
        self._unmatched = np.ones(label_index.loans.size, dtype=bool)  # (labelled loans,)
        if labels.bad.all() and self.policy.complete_from_ms is None:
            advice = "Every label is bad. If only defaults are listed, add --if-absent good."
            if self.policy.dated:
                raise InputError(f"{self._place}: {advice}")
            self._notes.append(advice)
        if self.policy.dated or label_index.loans.size == len(labels):
            return
        both = np.intersect1d(labels.loans[labels.bad], labels.loans[~labels.bad]).size
        if both and len(labels) > 2 * label_index.loans.size:
            raise InputError(
                f"{self._place} has many rows for each id, with different labels. If they are a "
                "loan's outcomes over time, name the column of their dates with --label-time."
            )
        if both:
            self._notes.append(f"{both:,} ids have both a good and a bad label. The last counts.")

    def _fit_to_dates(self, labels: Labels) -> None:
        """Learn how far the outcomes reach, and whether they are reported by the month."""
        dated = labels.dated()
        if not len(dated):
            raise InputError(f"No label in {self._place} has a date.")
        self._known_ms = known_until(dated.times)
        self.policy = self.policy.fitted_to(LabelDays.of(dated.times, dated.bad, self.policy.zone))
        if self.policy.reports and not self.policy.horizon.in_months:
            months = CalendarLength(self.policy.horizon.nearest_months, in_months=True)
            self._notes.append(f"The outcomes are monthly, so the horizon is {months}.")

    def _codes_of(self, column: pl.Series, row_numbers: Ints) -> OutcomeCodes:
        """Code each cell as good or bad, as unlabelled if unknown, or as not judged if empty."""
        levels = cells.levels(column)
        if self._definition:
            meaning = meanings(self._definition.good, self._definition.bad)
        elif self._bad:
            meaning = dict.fromkeys(levels.names, GOOD) | meanings((), self._bad)
        else:
            meaning = meanings(["0"], ["1"])
        meaning[None] = NOT_JUDGED
        self._seen.update(dict(levels.frequency.most_common(100)))
        by_level = np.array([meaning.get(name, UNLABELLED) for name in levels.names], np.uint8)
        outcome_codes = by_level[levels.codes]
        unknown = np.flatnonzero(outcome_codes == UNLABELLED)
        self._unknown.add(column[unknown], row_numbers[unknown])
        self._any_usable |= any(name in meaning for name in levels.frequency)
        return outcome_codes

    def outcome_codes(
        self, named: Mapping[str, pl.Series], loans: Hashes, times: Ints, row_numbers: Ints
    ) -> OutcomeCodes:
        """Return the outcome of each row. Every array has the shape (rows,).

        `named` holds the rows' column of each role that they have.
        """
        too_recent = times >= self._mature_ms
        if self._label_index:
            outcome_codes = self._label_index.outcome_codes(loans, times)
            at, found = find(self._label_index.loans, loans)
            self._unmatched[at[found]] = False
        elif "label" in named:
            outcome_codes = self._codes_of(named["label"], row_numbers)
            self._rejected["label_unknown_value"] += int((outcome_codes == UNLABELLED).sum())
            empty = outcome_codes == NOT_JUDGED
            outcome_codes[empty] = UNLABELLED
            apply_absence(self.policy, outcome_codes, empty, times)
        else:
            return np.full(loans.size, NOT_JUDGED, np.uint8)
        outcome_codes[too_recent] = NOT_JUDGED
        self._too_recent += int(too_recent.sum())
        return outcome_codes

    def finish(self) -> None:
        """Refuse labels that turned out to be of no use. Call it after the last row."""
        absent = [name for name in self._bad if name not in self._seen]
        if absent and not self._definition:
            hint = suggest(absent[0], _frequent(self._seen)) if _frequent(self._seen) else ""
            raise InputError(f"--bad: no label is {listing(absent)}. {hint}".strip())
        if self._unknown.count and not self._any_usable:
            raise InputError(f"The rows have no usable label. {' '.join(self._rejection_notes())}")
        if self._label_index and self._unmatched.all():
            raise InputError(
                f"No label in {self._place} matches a row. Do both files spell ids alike?"
            )

    @property
    def rejected(self) -> Mapping[str, int]:
        """The number of labels left out, by reason."""
        return {reason: count for reason, count in self._rejected.items() if count}

    @property
    def problems(self) -> list[str]:
        """The notes on the labels, for the user."""
        problems = [*self._notes, *self._rejection_notes()]
        unmatched = int(self._unmatched.sum()) if self._label_index else 0
        if unmatched:
            problems.append(f"{unmatched:,} of the ids in {self._place} match no row.")
        if self._too_recent:
            wait_days = self.policy.horizon.mean_days + self.policy.grace_days
            problems.append(
                f"The outcomes of {self._too_recent:,} rows after {date_of(self._last_day)} are "
                f"not judged: they take {wait_days} days to mature."
            )
        return problems

    def _rejection_notes(self) -> Iterator[str]:
        for reason, count in self.rejected.items():
            if reason != "label_unknown_value":
                yield f"{count:,} labels are left out: {LABEL_REJECTIONS[reason]}."
                continue
            names = listing(_frequent(self._unknown.frequency), most=3) or self._unknown.example
            remedy = ""
            if not self._definition:
                remedy = " Name the bad values with --bad."
            elif not self._any_usable:
                bad = listing(self._definition.bad)
                remedy = f" Write them as the baseline does, where bad is {bad}."
            yield f"{count:,} labels are left out, as neither good nor bad ({names}).{remedy}"


def _frequent(rows_by_value: Counter[str]) -> list[str]:
    """List the values that enough rows show to be quoted, the most frequent first."""
    return [value for value, rows in rows_by_value.most_common() if rows >= MIN_LOANS_TO_NAME]
