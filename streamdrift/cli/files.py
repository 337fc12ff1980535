"""The commands that turn data files into a baseline, or into events."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from streamdrift.cli import options as o
from streamdrift.cli.progress import progress_bar
from streamdrift.errors import InputError, StreamdriftError, parsed, printable

_DATA_SUFFIXES = (
    *(".csv", ".tsv", ".gz", ".parquet", ".jsonl", ".xlsx", ".xls", ".yaml"),
    *(".arrow", ".feather", ".sas7bdat", ".xpt", ".dta", ".sav"),
)


def _holds_data(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if file.read(6) == b"SQLite":
            return True
    return path.suffix.lower() in _DATA_SUFFIXES


def refuse_output(output: Path | None, inputs: Sequence[Path | None], option: str) -> None:
    """Refuse an output that would overwrite data or cannot be written.

    Call it before the work, which may be long.
    """
    if output and output.resolve() in [file.resolve() for file in inputs if file]:
        raise InputError(f"{output} is one of the input files. Choose another name with {option}.")
    if output and output.is_file() and _holds_data(output):
        raise InputError(f"{output} looks like a data file. Choose another name with {option}.")
    if output and not output.parent.is_dir():
        raise InputError(f"Cannot write {output}: its folder does not exist.")


def baseline(
    files: o.Files,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("baseline.json"),
    score: o.Score = None,
    label: o.Label = None,
    loan_id: o.LoanId = None,
    time: o.Time = None,
    bad: o.Bad = None,
    higher_is: o.HigherIs = None,
    features: o.Features = None,
    exclude: o.Exclude = None,
    categorical: o.Codes = None,
    special: o.Special = None,
    bins: o.Bins = 10,
    binning: o.Binning = "quantile",
    scorecard: o.Scorecard = None,
    features_at: o.FeaturesAt = None,
    encoding: o.Encoding = "utf-8",
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
) -> None:
    """Freeze bins and counts from reference data."""
    from streamdrift.core.baseline.options import BaselineOptions
    from streamdrift.inputs.files.options import ReadOptions
    from streamdrift.inputs.scorecards import read_scorecard
    from streamdrift.offline.baseline import build_baseline, save_baseline
    from streamdrift.outputs.terminal import baseline_summary, console

    refuse_output(output, [*files, scorecard], "-o")
    options = BaselineOptions(
        score=score,
        label=label,
        id=loan_id,
        time=time,
        bad=bad or (),
        higher_is=higher_is,
        features=o.names(features),
        exclude=o.names(exclude),
        categorical=o.names(categorical),
        special=o.special_values(special),
        bins=bins,
        binning=binning,
        scorecard=read_scorecard(scorecard, ReadOptions(encoding, decimal)) if scorecard else (),
    )
    with progress_bar() as progress:
        read_options = ReadOptions(encoding, decimal, features_at, sheet=sheet, progress=progress)
        result = build_baseline(files, options, read_options)
    fingerprint = save_baseline(result.baseline, output)
    console().print(baseline_summary(result))
    size = f"{len(result.baseline.features)} features, {result.baseline.rows:,} rows"
    print(printable(f"Wrote {output}: {size}, fingerprint {fingerprint[:12]}."))


def produce(
    files: o.Files,
    topic: Annotated[str, Option(metavar="NAME", help="The topic to send to.")],
    bootstrap_servers: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Kafka's address.")
    ] = None,
    config_file: Annotated[
        Path | None,
        Option("--config", "-c", metavar="FILE", help="Or reach Kafka as this config does."),
    ] = None,
    client: Annotated[
        Literal["auto", "librdkafka", "kafka-python"], Option(help="The Kafka client.")
    ] = "auto",
    categorical: o.Codes = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Send this column's dates in ISO 8601.")
    ] = None,
    encoding: o.Encoding = "utf-8",
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    sheet: o.Sheet = None,
) -> None:
    """Send a file's rows to Kafka as JSON events."""
    from streamdrift.config.fields import parse_kafka_name, parse_servers
    from streamdrift.inputs.files.as_messages import read_events
    from streamdrift.inputs.files.options import ReadOptions
    from streamdrift.inputs.kafka.choose import client_for, make_client

    if config_file and not bootstrap_servers:
        from streamdrift.config.loading import read_config

        sender = client_for(read_config(config_file)[0].kafka, "streamdrift")
    elif bootstrap_servers and not config_file:
        servers = parsed("--bootstrap-servers", parse_servers, bootstrap_servers)
        sender = make_client(client, servers, "streamdrift")
    else:
        raise InputError("Give either --bootstrap-servers or --config.")
    parsed("--topic", parse_kafka_name, topic)
    notes: list[str] = []
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar())
        read_options = ReadOptions(
            encoding,
            decimal,
            verbatim=o.names(categorical),
            sheet=sheet,
            date_order=date_order,
            progress=progress,
            note=notes.append,
        )
        count, messages = stack.enter_context(read_events(files, read_options, time))
        kafka = stack.enter_context(closing(sender))
        try:
            kafka.send(topic, messages)
        except KeyboardInterrupt:
            raise StreamdriftError(
                f"Stopped part-way. Events already in {topic} would count twice if sent again."
            ) from None
    for note in dict.fromkeys(notes):
        print(printable(f"Note: {note}"), file=sys.stderr)
    print(f"Sent {count:,} events to {topic}.")
