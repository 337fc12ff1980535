import gzip
import math
from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from streamdrift.core.drift.window import measure
from streamdrift.core.schema.scope import Period
from streamdrift.demo.portfolio import loans
from streamdrift.errors import InputError
from streamdrift.inputs.files import cells
from streamdrift.inputs.files.as_messages import read_events
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.tables import read_tables
from streamdrift.inputs.formats.decoding import EventDecoder
from tests.support.build import frozen, reference
from tests.support.rig import NOW, model

CLEAN = "amount,rate,city\n1234.5,0.25,Köln\n-20,,Bonn\n3000000,0.5,Köln\n"


@pytest.fixture
def read(tmp_path):
    def read(*contents, name="data.csv", **reading):
        paths = [tmp_path / f"{at}-{name}" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tables(paths, ReadOptions(**reading))

    return read


def test_every_format_gives_the_same_baseline(tmp_path):
    book = loans(np.random.default_rng(1), 1000).with_columns(flag=pl.col("pd") > 0.02)
    book.write_csv(tmp_path / "a.csv")
    book.write_ndjson(tmp_path / "a.jsonl")
    book.write_parquet(tmp_path / "a.parquet")
    book.cast({"utilisation": pl.Float32, "channel": pl.Categorical}).write_parquet(
        tmp_path / "b.PQ"
    )
    for path in list(tmp_path.iterdir()):
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    for path in tmp_path.iterdir():
        assert frozen(read_tables([path], ReadOptions())).baseline == frozen(book).baseline, path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Monthly export, final\n\n" + CLEAN,
        "Monthly export,,\n,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN + "amount,rate,city\n",
        CLEAN.replace("Bonn", ' "Bonn"'),
        CLEAN.replace("-20", "20.00-").replace("0.25", "\uff10\uff0e\uff12\uff15"),
        'amount,rate,city\n"$1,234.50",25%,Köln\n($20),NA,Bonn\n"3,000,000",50.0 %,Köln\n',
        "amount;rate;city\n1.234,5 €;0,25;Köln\n\u221220;;Bonn\n3 000 000;0,5;Köln\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert frozen(read(text)).baseline == frozen(read(CLEAN)).baseline
    assert read(text)["city"].to_list() == ["Köln", "Bonn", "Köln"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).equals(read(CLEAN))


def test_an_ambiguous_number_is_settled_by_the_file_or_by_the_user(read):
    assert cells.numbers(read("a;b\n1,234;0,5\n")["a"]).tolist() == [1.234]
    assert cells.numbers(read("a;b\n1,234;0.5\n")["a"]).tolist() == [1234]
    assert cells.numbers(read("a;b\n1.234;0,5\n")["a"]).tolist() == [1234]
    with pytest.raises(InputError, match=r"column 'a': .* '9,999' could be .* --decimal"):
        read("a;b\n1,234;x\n")
    assert cells.numbers(read("a;b\n1,234;x\n", decimal="comma")["a"]).tolist() == [1.234]


def test_one_dirty_cell_is_invalid_and_changes_no_other(read):
    numbers = cells.numbers(read('a,b\n1.5,x\n2.25,x\n"3,5",x\n1.125,x\n')["a"])
    assert numbers.tolist() == [1.5, 2.25, math.inf, 1.125]


def test_codes_that_look_like_amounts_stay_as_they_are(read):
    table = read('grade,band,n\n1,$500,1\n2-,"$1,000",2.5\n', verbatim=["Band"])
    assert table.rows() == [("1", "$500", "1"), ("2-", "$1,000", "2.5")]


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        (
            '"grade","pd"\n"1","B",0.1\n"2","A",0.2\n',
            ["Unnamed: 0", "grade", "pd"],
            ("1", "B", "0.1"),
        ),
        ("pd\n0,25\n1\n0,5\n", ["pd"], ("0.25",)),
        ("a,b,c\nNo hit,No hit,1\n" + "1,2,3\n" * 4, ["a", "b", "c"], ("No hit", "No hit", "1")),
    ],
)
def test_odd_but_sound_layouts(read, text, columns, first):
    assert (read(text).columns, read(text).row(0)) == (columns, first)


def test_the_order_of_json_lines_does_not_order_the_columns(read):
    lines = ['{"b": 1}\n', '{"a": 1, "b": 2}\n']
    assert [read("".join(each), name="x.jsonl").columns for each in (lines, lines[::-1])] == [
        ["a", "b"]
    ] * 2


def test_files_are_joined_by_column_name(read):
    table = read("Loan Amount,city\n1,a\n", "CITY;loan_amount\nb;2\n")
    assert table.to_dict(as_series=False) == {"Loan Amount": ["1", "2"], "city": ["a", "b"]}
    with pytest.raises(InputError, match="different columns: 'city'"):
        read("a,city\n1,a\n", "a\n2\n")


def test_json_lines_may_differ_in_fields_and_types(read):
    text = '{"f": {"a": 1}}\n\n{"f": {"a": "2", "b": true}}\n{"f": {"a": [3]}}\n{"f": {"a": NaN}}\n'
    table = read(text, name="x.jsonl", features_at="f")
    np.testing.assert_equal(cells.numbers(table["a"]), [1, 2, math.inf, math.nan])
    assert table["b"].to_list() == [None, "true", None, None]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "a,b\n", "has no rows"),
        ("a.csv", "1,2\n3,4\n", "line 1: expected column names"),
        ("a.csv", "a,a\n1,2\n", "two columns are named 'a'"),
        ("a.csv", CLEAN + "1,2\n", "line 5: this row has 2 cells"),
        ("a.csv", CLEAN + "1,2,3,4\n", "line 5: this row has 4 cells"),
        ("a.csv", CLEAN + '1,2,"x\n' + "1,2,y\n" * 200, "line 5: a quote is out of place"),
        ("a.csv", CLEAN + "3001214.5,0.75,Total\n", "the last row sums up"),
        ("a.csv", "a,b\n" + "x,1.5\n" * 6 + ",9\n", "the last row sums up"),
        ("a.csv", "Portfolio,Cards\ngrade,pd\n" + "A,0.1\n" * 5, "line 2: .* or the row above"),
        ("a.csv", "^a$,b\n1,2\n", "cannot be named"),
        ("a.csv", CLEAN.replace("city", "city\nEUR,p.a.,"), "line 2: .* words of the shape 'xxx'"),
        ("a.csv", '{"a": 1}\n', "holds JSON"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        ("a.parquet", CLEAN, "Cannot read"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2: not a whole JSON object"),
        ("a.xlsx", "", "as a workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name=name)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_files_rows_as_messages_mean_what_the_cells_meant(tmp_path, name):
    table = pl.DataFrame(
        {
            "number": [0.1, math.inf, math.nan, None, 7.0, 7.0],
            "dirty": ["1", "2", "3", "4%", "NA", "oops"],
            "code": ["007", "7", "1.0", "1", "9" * 20, "9" * 19 + "8"],
            "flag": [True, False, None] * 2,
            "money": [Decimal("1.10"), Decimal("2.50")] * 3,
            "day": [date(2020, 1, 1)] * 6,
        }
    )
    path = tmp_path / name
    getattr(table, f"write_{path.suffix[1:]}")(path)
    base = reference(read_tables([path], ReadOptions()), categorical=["code"], time="day")
    with read_events([path], ReadOptions()) as (count, messages):
        sent = list(messages)
    decoded = EventDecoder(base, model(base).config).decode(sent, np.full(count, NOW), NOW)
    counts = base.layout.count(decoded.batch)
    assert counts.cells.tolist() == base.distribution.summary.cells.tolist()
    assert measure(base, Period("all"), counts).by_feature["psi"].tolist() == [0] * 5


def test_public_exports_read_as_they_are(data):
    quarter = read_tables([data / "hmeq" / "HMEQPERF_1_Q1.csv"], ReadOptions())
    assert cells.numbers(quarter["BAD"]).mean() == pytest.approx(0.107, abs=0.0005)
    taiwan = frozen(
        read_tables([data / "taiwan" / "taiwan_credit.csv.gz"], ReadOptions()), label="DEFAULT"
    )
    assert taiwan.skipped == {"ID": "row numbers or ids"}
    assert sum(taiwan.baseline.features[0].bad.counts) / 30_000 == 0.2212
