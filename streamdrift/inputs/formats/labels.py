"""Turn a label topic's messages into labels."""

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from streamdrift.config.model import LabelsConfig
from streamdrift.core.outcomes.labels import Labels, read_labels
from streamdrift.core.schema.baseline import FrozenBaseline
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.times import MAX_ZONE_OFFSET_MS, trusted_timestamps
from streamdrift.inputs.formats.frames import TopicDecoder
from streamdrift.inputs.formats.protocol import WantedFields


class LabelDecoder:
    """Decodes one model's label topic."""

    def __init__(self, baseline: FrozenBaseline, config: LabelsConfig, zone: tzinfo) -> None:
        assert baseline.id and baseline.label  # or the config would have been refused
        self._definition, self._zone = baseline.label, zone
        # The name of each field, by the setting that gives it.
        self.fields = {
            "id": config.id or baseline.id,
            "value": config.value or baseline.label.column,
        }
        if config.time:
            self.fields["time"] = config.time
        wanted = WantedFields(defaults=dict.fromkeys(self.fields.values()))
        self.frames = TopicDecoder(wanted, config.schema_registry)

    def decode(
        self, messages: Sequence[bytes | None], timestamps: Ints, now_ms: int
    ) -> tuple[Labels, Counter[str]]:
        """Return one poll's labels, and a count of the rejected messages by reason."""
        columns, unreadable = self.frames.decode(messages)
        values = {setting: columns[name] for setting, name in self.fields.items()}
        labels, rejected = read_labels(
            self._definition,
            values["id"],
            values["value"],
            values.get("time"),
            self._zone,
            sent=trusted_timestamps(np.delete(timestamps, list(unreadable)), now_ms),
            latest_ms=now_ms + MAX_ZONE_OFFSET_MS,
        )
        return labels, rejected + Counter(label_unreadable=len(unreadable))
