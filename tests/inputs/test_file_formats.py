"""Each format that banks export is read exactly, or is refused by its name."""

import bz2
import gzip
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.orc
import pyreadstat
import pytest

import streamdrift as sd
from streamdrift.inputs.files import json_lines, options
from tests.support.exports import ROLES, loans, produced

BASELINE = sd.build_baseline(loans(), **ROLES)


def spark_folder(table, path):
    path.mkdir()
    table[:0].to_parquet(path / "part-00000.snappy.parquet")
    table[:25].to_parquet(path / "part-00001.snappy.parquet")
    table[25:].iloc[:, ::-1].astype({"home": "category"}).to_parquet(path / "000002_0")
    (path / "_SUCCESS").touch()
    (path / "part-00003.parquet").touch()
    (path / ".part-00001.snappy.parquet.crc").write_bytes(b"crc\0")


def gzipped_parquet(table, path):
    path.write_bytes(gzip.compress(table.to_parquet()))


WRITERS = {
    "spark.parquet": spark_folder,
    "hive": lambda table, path: table.to_parquet(path, partition_cols=["at", "home"]),
    "a.parquet.gzip": lambda table, path: table.to_parquet(path, compression="gzip"),
    "b.parquet.gzip": gzipped_parquet,
    "a.feather": lambda table, path: table.to_feather(path),
    "a.arrows": lambda table, path: pl.from_pandas(table).write_ipc_stream(path),
    "array.json": lambda table, path: table.to_json(path, orient="records"),
    "indented.json.gz": lambda table, path: table.to_json(path, orient="records", indent=2),
    "a.dta": lambda table, path: table.to_stata(path, write_index=False),
    "labelled.dta": lambda t, path: t.astype({"home": "category"}).to_stata(
        path, write_index=False
    ),
    "a.xpt": pyreadstat.write_xport,
    "a.sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_same_rows_as_the_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(options, "CHUNK_CELLS", 50)
    WRITERS[name](loans(), tmp_path / name)
    result = sd.compare(BASELINE, tmp_path / name, by="month")
    expected = sd.compare(BASELINE, pl.from_pandas(loans()), by="month")
    assert result.windows["window_events"].to_list() == [20, 20]
    assert result.bins.equals(expected.bins)
    assert not result.problems
    sent = pd.DataFrame(produced(tmp_path / name)).set_index("loan_id").sort_index()
    pd.testing.assert_frame_equal(sent, loans().set_index("loan_id").sort_index(), check_like=True)


def test_a_sas_data_set_reads_as_pandas_reads_it(monkeypatch):
    """The file has 40 invented loans. pyreadstat cannot write one, so ReadStat's C library did."""
    monkeypatch.setattr(options, "CHUNK_CELLS", 50)
    path = Path(__file__).with_name("loans.sas7bdat.gz")
    table = pd.read_sas(path, encoding="utf-8").astype({"at": str})
    assert produced(path) == table.to_dict("records")
    assert sd.build_baseline(path, **ROLES).rows == 40


def test_a_column_that_some_parts_lack_is_missing_there_and_named(tmp_path):
    for folder, part in [
        ("home=own%2Fshared", loans()[:10].drop(columns=["home", "income"])),
        ("home=__HIVE_DEFAULT_PARTITION__", loans()[10:].drop(columns="home")),
    ]:
        (tmp_path / folder).mkdir()
        part.to_parquet(tmp_path / folder / "part-0.parquet")
    result = sd.compare(BASELINE, tmp_path)
    missing = dict(result.features["feature", "missing_ratio"].iter_rows())
    assert missing == {"income": 0.25, "home": 0.75, "pd": 0}
    assert "lack 'income'" in result.problems[0]
    assert {event["home"] for event in produced(tmp_path)} == {"own/shared", None}


@pytest.mark.parametrize(
    ("inside", "message"),
    [("_delta_log/0.json", "a Delta Lake table"), ("a.csv", "not Parquet"), ("_x", "no data")],
)
def test_a_folder_that_is_no_plain_table_is_refused(tmp_path, inside, message):
    (tmp_path / inside).parent.mkdir(exist_ok=True)
    (tmp_path / inside).write_text("a,b\n1,2\n")
    with pytest.raises(sd.InputError, match=message):
        sd.build_baseline(tmp_path)


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_another_form_of_json_is_refused_with_the_form_to_use(tmp_path, orient, indent):
    loans().to_json(path := tmp_path / "a.json", orient=orient, indent=indent)
    for read in (lambda: sd.compare(BASELINE, path), lambda: produced(path)):
        with pytest.raises(sd.InputError, match="orient='records'"):
            read()


def test_a_json_array_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_ARRAY_CHARACTERS", 100)
    loans().to_json(tmp_path / "a.json", orient="records")
    with pytest.raises(sd.InputError, match="JSON array of over"):
        sd.build_baseline(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda table, path: table.to_csv(path, sep=" ", index=False), "spaces between"),
        (lambda table, path: path.write_text(table.to_string()), "spaces between"),
        (lambda table, path: table.to_csv(path, sep="~"), "'~' between"),
        (lambda table, path: table.to_csv(path, compression="zip"), "a zip archive"),
        (lambda table, path: path.write_bytes(bz2.compress(b"a,b")), "bzip2"),
        (lambda table, path: table.to_pickle(path), "a Python pickle"),
        (lambda table, path: table.to_html(path), "an HTML table"),
        (lambda table, path: pyarrow.orc.write_table(pa.table(table), path), "an ORC file"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, write, message):
    write(loans(), tmp_path / "export")
    with pytest.raises(sd.InputError, match=message):
        sd.build_baseline(tmp_path / "export")


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.feather", "array.json", "a.parquet.gzip"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    WRITERS[name](loans(), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(sd.InputError, match="Cannot read"):
        sd.build_baseline(path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (tmp_path / "a.sas7bdat").write_bytes(bytes(100))
    with pytest.raises(sd.InputError, match=r"a SAS data set.*streamdrift\[formats\]"):
        sd.build_baseline(tmp_path / "a.sas7bdat")


def test_gzipped_parquet_that_unpacks_to_gigabytes_is_refused_early(tmp_path):
    path = tmp_path / "a.parquet.gz"
    path.write_bytes(gzip.compress(bytes(16 << 20)) * 200)
    with pytest.raises(sd.InputError, match="unpacks to over 256 MiB"):
        sd.build_baseline(path)


def test_produce_keeps_text_that_a_number_would_not_print_back(tmp_path):
    (tmp_path / "a.csv").write_text("id,n,x\n1001.1,1,0.5\n1001.10,2,7\n")
    assert produced(tmp_path / "a.csv") == [
        {"id": "1001.1", "n": 1, "x": 0.5},
        {"id": "1001.10", "n": 2, "x": 7},
    ]
    pl.DataFrame({"code": ["12", "true"], "branch": ["1", "2"]}).write_parquet(tmp_path / "a.pq")
    assert [event["branch"] for event in produced(tmp_path / "a.pq")] == ["1", "2"]


def test_produce_respells_a_time_and_keeps_nested_features(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"at": "2026-01-01 11:00:00.000 +0800", "f": {"x": 1}}\n')
    assert produced(tmp_path / "a.jsonl", "at") == [{"at": "2026-01-01T03:00:00Z", "f": {"x": 1}}]
