"""Learn from a model's stored labels how often its outcomes are reported."""

from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.reporting import LabelDays
from streamdrift.core.values.times import DAY
from streamdrift.store.chunks import ChunkRange
from streamdrift.store.labels import LabelStore

USUAL_SILENCE_DAYS = 7


class LabelSurvey:
    """Counts the labels by date. It reads a range of chunks again only if that changes."""

    def __init__(self, store: LabelStore, policy: OutcomePolicy) -> None:
        self._store = store
        self._counted: dict[ChunkRange, tuple[LabelDays, LabelDays]] = {}
        self.policy = policy  # fitted to the labels so far
        self.max_silence_ms = USUAL_SILENCE_DAYS * DAY

    def refresh(self) -> None:
        """Fit the policy, and the longest silence that is normal, to the stored labels."""
        ranges = self._store.labels.ranges()
        if ranges == list(self._counted):
            return
        self._counted = {each: self._counted.get(each) or self._count(each) for each in ranges}
        by_date = LabelDays.join([dated for dated, _ in self._counted.values()])
        by_sending = LabelDays.join([sent for _, sent in self._counted.values()])
        self.policy = self.policy.fitted_to(by_date)

        gap_days = max(by_date.usual_gap_days, by_sending.usual_gap_days)
        if self.policy.reports:
            gap_days = max(gap_days, 31)
        if gap_days < USUAL_SILENCE_DAYS:
            self.max_silence_ms = USUAL_SILENCE_DAYS * DAY
        else:
            self.max_silence_ms = (gap_days + max(USUAL_SILENCE_DAYS, self.policy.grace_days)) * DAY

    def _count(self, chunks: ChunkRange) -> tuple[LabelDays, LabelDays]:
        """Count these chunks' labels by the outcome's date, and by the day that they were sent."""
        labels, zone = self._store.labels.read(chunks), self.policy.zone
        dated = labels.dated()
        by_date = LabelDays.of(dated.times, dated.bad, zone)
        return by_date, LabelDays.of(labels.sent, labels.bad, zone)
