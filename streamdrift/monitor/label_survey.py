"""Learn from a model's stored labels how often its outcomes are reported."""

from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.reporting import LabelDays
from streamdrift.core.values.times import DAY
from streamdrift.store.chunks import ChunkRange
from streamdrift.store.labels import LabelStore

USUAL_SILENCE_DAYS = 7


class LabelSurvey:
    """Counts the labels by date. Each stored piece is read once, and again only if it changes."""

    def __init__(self, feed: LabelStore, policy: OutcomePolicy) -> None:
        self._feed = feed
        self._counted: dict[ChunkRange, tuple[LabelDays, LabelDays]] = {}
        self.policy = policy  # fitted to the labels so far
        self.max_silence_ms = USUAL_SILENCE_DAYS * DAY

    def refresh(self) -> None:
        pieces = self._feed.labels.pieces()
        if pieces == list(self._counted):
            return
        self._counted = {each: self._counted.get(each) or self._count(each) for each in pieces}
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

    def _count(self, piece: ChunkRange) -> tuple[LabelDays, LabelDays]:
        """Count one piece's labels by the outcome's date, and by the day that they were sent."""
        labels, zone = self._feed.labels.read(piece), self.policy.zone
        dated = labels.dated()
        return (
            LabelDays.of(dated.times, dated.bad, zone),
            LabelDays.of(labels.sent, labels.bad, zone),
        )
