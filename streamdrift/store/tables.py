"""The state database's tables. A change to them needs a step in `migrations`."""

import sqlalchemy as sa

VERSION = 3

metadata = sa.MetaData()

format_version = sa.Table(
    "streamdrift_format", metadata, sa.Column("version", sa.Integer, primary_key=True)
)

# A stream is one model counted against one baseline.
streams = sa.Table(
    "streams",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("baseline", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False, default=0),
    sa.Column("newest_ms", sa.BigInteger),  # the latest event time
    sa.Column("advanced_ms", sa.BigInteger),  # the clock, when an event that new was last counted
    sa.Column("arrived_ms", sa.BigInteger),  # the clock, when any event was last counted
    sa.UniqueConstraint("model", "fingerprint"),
)


def _stream_key() -> sa.Column[int]:
    return sa.Column("stream", sa.ForeignKey(streams.c.id), primary_key=True)


def _offsets(name: str, owner: sa.Column[int]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        owner,
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("topic_id", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
        # JSON: the offset, leader epoch, timestamp and checksum of a few messages that were read.
        # They show whether Kafka still holds the same log. Null in rows from before format 3.
        sa.Column("landmarks", sa.Text),
    )


offsets = _offsets("offsets", _stream_key())

# The pane sizes ever written. Each may lack events up to `partial_until_ms`.
pane_sizes = sa.Table(
    "pane_sizes",
    metadata,
    _stream_key(),
    sa.Column("size_ms", sa.BigInteger, primary_key=True),
    sa.Column("partial_until_ms", sa.BigInteger),
)

panes = sa.Table(
    "panes",
    metadata,
    _stream_key(),
    sa.Column("size_ms", sa.BigInteger, primary_key=True),
    sa.Column("pane", sa.BigInteger, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),  # the stream's, when last added to
    sa.Column("counts", sa.LargeBinary, nullable=False),
)

# The loans that have shown each unseen category of a feature, across the panes of one size.
unseen_tallies = sa.Table(
    "unseen_tallies",
    metadata,
    _stream_key(),
    sa.Column("size_ms", sa.BigInteger, primary_key=True),
    sa.Column("feature", sa.Integer, primary_key=True),  # its position in the baseline
    sa.Column("day", sa.Integer, nullable=False),  # when any of them was last seen
    sa.Column("entries", sa.LargeBinary, nullable=False),
)

# Each window's pending and firing alerts, as JSON.
alert_state = sa.Table(
    "alert_state", metadata, _stream_key(), sa.Column("windows", sa.Text, nullable=False)
)

# One row for each `LabelStore`: a model's labels, for all baselines that mean the same by "bad".
feeds = sa.Table(
    "feeds",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("meaning", sa.Text, nullable=False),
    sa.Column("reading", sa.Text, nullable=False),  # the fields and values that were looked for
    sa.Column("begun_ms", sa.BigInteger, nullable=False),
    sa.Column("labels", sa.BigInteger, nullable=False, default=0),  # ever stored
    sa.Column("sent_ms", sa.BigInteger, nullable=False, default=0),  # the latest Kafka timestamp
    sa.Column("dated_ms", sa.BigInteger, nullable=False, default=0),  # the latest outcome date
    sa.Column("whole_from_day", sa.Integer, nullable=False),  # earlier days' labels may be pruned
    sa.UniqueConstraint("model", "meaning"),
)

label_offsets = _offsets(
    "label_offsets", sa.Column("feed", sa.ForeignKey(feeds.c.id), primary_key=True)
)


def _chunks(name: str, owners: sa.Table) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("owner", sa.ForeignKey(owners.c.id), primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("loans", sa.LargeBinary, nullable=False),  # hashes, which do not compress
        sa.Column("rest", sa.LargeBinary, nullable=False),
    )


label_chunks = _chunks("label_chunks", feeds)  # by the UTC day on which they were read
prediction_chunks = _chunks("prediction_chunks", streams)  # by their own local day

# What became of each matured day's predictions.
outcomes = sa.Table(
    "outcomes",
    metadata,
    _stream_key(),
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("horizon_days", sa.Integer, nullable=False),  # 0 if the labels were not dated
    sa.Column("labelled", sa.BigInteger, nullable=False),
    sa.Column("unlabelled", sa.BigInteger, nullable=False),
    sa.Column("open_since_ms", sa.BigInteger),  # the first join; null once its rows are deleted
    sa.Column("counts", sa.LargeBinary, nullable=False),
)

# Which replica evaluates each model.
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False, default=""),
    sa.Column("term", sa.BigInteger, nullable=False, default=0),  # rises with each new holder
    sa.Column("expires_ms", sa.BigInteger, nullable=False, default=0),
)

# When reading last had to skip messages. A process's counter can die before it is scraped.
gaps = sa.Table(
    "gaps",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("noticed_ms", sa.BigInteger, nullable=False),
)


@sa.event.listens_for(metadata, "after_create")
def _turn_off_compression(_: sa.MetaData, connection: sa.Connection, **__: object) -> None:
    """Tell PostgreSQL not to compress the binary columns, which are compressed already."""
    if connection.dialect.name == "postgresql":
        for table in metadata.tables.values():
            for column in table.c:
                if isinstance(column.type, sa.LargeBinary):
                    change = f"ALTER TABLE {table.name} ALTER {column.name} SET STORAGE EXTERNAL"
                    connection.exec_driver_sql(change)
