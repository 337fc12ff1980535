"""Declare the options that several commands share, and parse those that hold lists."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from streamdrift.errors import InputError, parsed

Repeated = list[str] | None


class StrictCommand(TyperCommand):
    """A command that refuses a second value for an option that takes one.

    Typer would keep the last, and so silently drop a column or a file that the user named.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, uses in Counter(given).items():
            if uses > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} is given {uses} times, but takes one value.")
        return super().parse_args(ctx, args)


def names(options: Repeated) -> list[str]:
    """Collect the names from a repeated option, in which commas may also separate them."""
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def special_values(options: Repeated) -> dict[str | None, list[float]]:
    """Parse `--special` into codes by column. The key None stands for every column."""
    special: dict[str | None, list[float]] = {}
    for option in options or ():
        name, _, codes = option.rpartition("=")
        values = [parsed("--special", float, code) for code in codes.split(",")]
        special.setdefault(name or None, []).extend(values)
    return special


def _text_encoding(name: str) -> str:
    parsed("--encoding", "a".encode, name)
    return name


ConfigFile = Annotated[Path, Option("--config", "-c", metavar="FILE", help="The YAML config.")]
ModelName = Annotated[
    str | None, Option("--model", metavar="NAME", help="One of the config's models.")
]

Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="CSV, xlsx, JSON, Parquet (or a folder of it), Arrow, SAS, Stata or SPSS.",
    ),
]
Encoding = Annotated[
    str, Option(metavar="NAME", callback=_text_encoding, help="The encoding of text files.")
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark in a CSV file, if its numbers do not show it."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    Option(help="How to read 03/04/2026, if no other date shows it."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet, if a workbook has several.")]
FeaturesAt = Annotated[
    str | None, Option(metavar="FIELD", help="Where JSON Lines nest their features.")
]

Score = Annotated[str | None, Option(metavar="COL", help="The model's output.")]
Label = Annotated[str | None, Option(metavar="COL", help="The outcome.")]
LoanId = Annotated[str | None, Option("--id", metavar="COL", help="The loan's id.")]
Time = Annotated[str | None, Option(metavar="COL", help="When it was scored.")]
Bad = Annotated[
    Repeated,
    Option(metavar="VALUE", help="A label that is a default; 1 or true if not given. Repeatable."),
]
HigherIs = Annotated[
    Literal["bad", "good"] | None, Option(help="The score's direction, if there are no labels.")
]
Features = Annotated[Repeated, Option(metavar="A,B", help="Monitor only these.")]
Exclude = Annotated[Repeated, Option(metavar="A,B", help="Leave these out.")]
Codes = Annotated[Repeated, Option(metavar="A,B", help="These hold codes, not amounts.")]
Special = Annotated[
    Repeated,
    Option(metavar="[COL=]N,N", help="Codes that get a bin each: --special=-999. Repeatable."),
]
Bins = Annotated[int, Option(metavar="N", help="PSI bins for a numeric feature.")]
Binning = Annotated[Literal["quantile", "width"], Option(help="How they are cut.")]
Scorecard = Annotated[
    Path | None, Option(metavar="FILE", help="Use this scorecard's own bins and points.")
]

Labels = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Outcomes, joined by id. Repeatable.")
]
LabelSheet = Annotated[str | None, Option(metavar="NAME", help="Their sheet, in a workbook.")]
LabelTime = Annotated[
    str | None, Option(metavar="COL", help="Their dates, if they are events in a loan's life.")
]

By = Annotated[
    str | None,
    Option(metavar="PERIOD", help="day, week, month, quarter or year; or a number of rows."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write the monitoring pack.")]
FailOn = Annotated[
    str | None, Option(metavar="TIER", help="Exit with 3 if this tier or a higher one is reached.")
]
