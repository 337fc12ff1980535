import zipfile
from datetime import date

import pytest
import xlsxwriter

import streamdrift as sd
from tests.support.exports import produced

ROWS = [[at / 1000 + 1, at % 3, "甲乙"[at % 2], date(2026, 1 + at % 2, 5)] for at in range(100)]
HEADER = ["rate", "cards", "kind", "at"]


def workbook(path, *sheets, extra=None):
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.merge_range("B1:E1", "Loans by month")
            for at, row in enumerate([HEADER, *ROWS[:50], [], *ROWS[50:]]):
                sheet.write_row(at + 2, 1, row)
        if extra:
            extra(sheet)
        book.add_worksheet("Empty")
    return path


def test_a_sheet_with_a_title_and_gaps_reads_like_the_plain_rows(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\n".join(",".join(map(str, r)) for r in [HEADER, *ROWS]), "utf-8"
    )
    paths = (tmp_path / "a.csv", workbook(tmp_path / "a.xlsx", "Loans"))
    plain, sheet = (sd.build_baseline(path, time="at") for path in paths)
    assert sheet.fingerprint == plain.fingerprint
    assert sd.compare(plain, paths[1], by="month").windows["window_events"].to_list() == [50, 50]


def test_a_sheets_numbers_are_sent_as_numbers(tmp_path):
    events = produced(workbook(tmp_path / "a.xlsx", "Loans"))
    assert [event["rate"] for event in events] == pytest.approx([row[0] for row in ROWS])


def test_a_formulas_error_is_invalid(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", "Loans", extra=lambda s: s.write_formula("B4", "=1/0", value="#DIV/0!")
    )
    assert sd.compare(sd.build_baseline(path), path).features["invalid_ratio"][0] == 0.01


def test_a_note_under_the_table_is_no_loan(tmp_path):
    path = workbook(tmp_path / "a.xlsx", "Loans", extra=lambda s: s.write("B110", "Source: DWH"))
    with pytest.raises(sd.InputError, match="only a note"):
        sd.build_baseline(path)


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = workbook(tmp_path / "a.xlsx", "May", "June")
    with pytest.raises(sd.InputError, match=r"'May', 'June'\. Choose one with `sheet`"):
        sd.build_baseline(path)
    assert sd.build_baseline(path, sheet="june").rows == 100


@pytest.mark.parametrize("declares_its_size", [True, False])
def test_one_stray_cell_far_from_the_table_is_refused_unread(tmp_path, declares_its_size):
    path = workbook(tmp_path / "a.xlsx", "Loans", extra=lambda s: s.write("CM1048576", 1))
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'<dimension ref="B1:CM1048576"/>', b""))
    with pytest.raises(sd.InputError, match="column CM and row 1,048,576"):
        sd.build_baseline(path if declares_its_size else tmp_path / "b.xlsx")


def test_a_note_between_the_rows_is_refused_with_the_sheets_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", "Loans", extra=lambda s: s.write("B54", "Older loans"))
    with pytest.raises(sd.InputError, match=r"line 54: .*'xxxxx xxxxx'"):
        sd.build_baseline(path)


def test_a_vast_or_damaged_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", "Loans", extra=lambda s: s.write("XFD1048576", 1))
    with pytest.raises(sd.InputError, match="stray cells"):
        sd.build_baseline(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(sd.InputError, match="as a workbook"):
        sd.build_baseline(path)
