import json

import pytest
import typer

from streamdrift.cli.main import app
from streamdrift.cli.options import StrictCommand
from streamdrift.errors import InputError
from tests.support.commands import streamdrift

TABLE = "n,pd,y,grade,bal,[red]\x1b[2J\n" + "".join(
    f"{at},{at / 100},{int(at > 70)},{at % 3},{-999 if at % 10 == 0 else at * 7},a\n"
    for at in range(100)
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    return tmp_path


def test_baseline_says_what_it_made_of_each_column(folder):
    options = ["--score", "pd", "--label", "y", "--categorical", "grade", "--special=bal=-999,-9"]
    done = streamdrift("baseline", "a.csv", *options, "--bins", 4, cwd=folder)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[2:8] == [
        "n skipped row numbers or ids",
        "pd score 4 bins, 0 to 0.99; higher is bad",
        "y label bad is '1': 29.00% of 100",
        "grade categorical '0', '1', '2'",
        "bal numeric 4 bins, 7 to 693; special -999, -9",
        r"[red]\x1b[2J categorical 'a'",
    ]
    assert "not fitted on" in done.stdout
    assert json.loads((folder / "baseline.json").read_text())["fingerprint"][:12] in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("baseline a.csv --score pd --score=y", "--score"),
        ("baseline a.csv -o b.json --output c.json", "--output"),
        ("compare a.csv a.csv --by 10 --by 20", "--by"),
        ("rules -c a.yaml -c b.yaml", "--config"),
        ("compare a.csv a.csv --exclude n --exclude y --json --json", None),
    ],
)
def test_an_option_that_takes_one_value_may_be_given_once(folder, monkeypatch, arguments, option):
    monkeypatch.chdir(folder)
    strict = typer.Typer()
    for command in app.registered_commands:
        strict.command(cls=StrictCommand)(command.callback)
    if option is None:
        assert strict(arguments.split(), standalone_mode=False) is None
    else:
        with pytest.raises(InputError, match=f"{option} is given 2 times"):
            strict(arguments.split(), standalone_mode=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "Cannot read absent.csv: No such file"),
        (["a.csv", "-o", "a.csv"], "one of the input files"),
        (["a.csv", "-o", "absent/b.json"], "Cannot write absent/b.json"),
        (["a.csv", "--special", "none"], "--special"),
        (["a.csv", "--encoding", "klingon"], "unknown encoding"),
        (["a.csv", "--score", "PDs"], "Did you mean 'pd'?"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(folder, arguments, message):
    done = streamdrift("baseline", *arguments, code=2, cwd=folder)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("a.csv", TABLE)]
