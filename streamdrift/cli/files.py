"""The commands that read data files."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from streamdrift.cli.options import Decimal, Encoding, parsed
from streamdrift.errors import InputError, StreamdriftError, printable

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="CSV, Parquet or JSON Lines, gzipped or not.")
]
Repeated = list[str] | None
Codes = Annotated[Repeated, Option(metavar="A,B", help="These hold codes, not amounts.")]


def _names(options: Repeated) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def _special_values(options: Repeated) -> dict[str | None, list[float]]:
    special: dict[str | None, list[float]] = {}
    for option in options or ():
        name, _, codes = option.rpartition("=")
        values = [parsed("--special", float, code) for code in codes.split(",")]
        special.setdefault(name or None, []).extend(values)
    return special


def baseline(
    files: Files,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("baseline.json"),
    score: Annotated[str | None, Option(metavar="COL", help="The model's output.")] = None,
    label: Annotated[str | None, Option(metavar="COL", help="The outcome.")] = None,
    loan_id: Annotated[str | None, Option("--id", metavar="COL", help="The loan's id.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="When it was scored.")] = None,
    bad: Annotated[
        Repeated,
        Option(
            metavar="VALUE", help="A label that is a default; 1 or true if not given. Repeatable."
        ),
    ] = None,
    higher_is: Annotated[
        Literal["bad", "good"] | None, Option(help="The score's direction, if there are no labels.")
    ] = None,
    features: Annotated[Repeated, Option(metavar="A,B", help="Monitor only these.")] = None,
    exclude: Annotated[Repeated, Option(metavar="A,B", help="Leave these out.")] = None,
    categorical: Codes = None,
    special: Annotated[
        Repeated,
        Option(metavar="[COL=]N,N", help="Codes that get a bin each: --special=-999. Repeatable."),
    ] = None,
    bins: Annotated[int, Option(metavar="N", help="PSI bins for a numeric feature.")] = 10,
    binning: Annotated[Literal["quantile", "width"], Option(help="How they are cut.")] = "quantile",
    features_at: Annotated[
        str | None, Option(metavar="FIELD", help="Where JSON Lines nest their features.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Freeze bins and counts from reference data."""
    from streamdrift.api.baseline import build_baseline, save_baseline
    from streamdrift.core.recipe import Recipe
    from streamdrift.inputs.tables import Reading, read_tables
    from streamdrift.outputs.terminal import baseline_summary, console

    if output.resolve() in [file.resolve() for file in files]:
        raise InputError(f"{output} is one of the input files. Choose another name with -o.")
    recipe = Recipe(
        score=score,
        label=label,
        id=loan_id,
        time=time,
        bad=bad or (),
        higher_is=higher_is,
        features=_names(features),
        exclude=_names(exclude),
        categorical=_names(categorical),
        special=_special_values(special),
        bins=bins,
        binning=binning,
    )
    table = read_tables(files, Reading(encoding, decimal, features_at, recipe.categorical))
    frozen = build_baseline(table, recipe)
    fingerprint = save_baseline(frozen.baseline, output)
    console().print(baseline_summary(frozen, table.columns))
    size = f"{len(frozen.baseline.features)} features, {table.height:,} rows"
    print(printable(f"Wrote {output}: {size}, fingerprint {fingerprint[:12]}."))


def produce(
    files: Files,
    topic: Annotated[str, Option(metavar="NAME", help="The topic to send to.")],
    bootstrap_servers: Annotated[str, Option(metavar="HOST:PORT", help="Kafka's address.")],
    client: Annotated[
        Literal["auto", "librdkafka", "kafka-python"], Option(help="The Kafka client.")
    ] = "auto",
    categorical: Codes = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Send a file's rows to Kafka as JSON events."""
    from streamdrift.config import parse_kafka_name, parse_servers
    from streamdrift.inputs.events import read_events
    from streamdrift.inputs.kafka.choose import make_client
    from streamdrift.inputs.tables import Reading

    servers = parsed("--bootstrap-servers", parse_servers, bootstrap_servers)
    parsed("--topic", parse_kafka_name, topic)
    reading = Reading(encoding, decimal, verbatim=_names(categorical))
    contents = [read_events(file, reading) for file in files]
    with closing(make_client(client, servers, "streamdrift")) as kafka:
        try:
            kafka.send(topic, (message for _, messages in contents for message in messages))
        except KeyboardInterrupt:
            raise StreamdriftError(
                f"Stopped part-way. Events already in {topic} would count twice if sent again."
            ) from None
    print(f"Sent {sum(count for count, _ in contents):,} events to {topic}.")
