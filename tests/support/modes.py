"""One history, sent through the monitor, `replay`, `compare` and `report` as a user would."""

import json

import polars as pl
import yaml
from typer.testing import CliRunner

from streamdrift.cli.main import app
from streamdrift.models import load
from tests.support.rig import Rig


def command(*arguments):
    """Run a command in this process. A refusal is raised as it is."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def as_messages(rows):
    return rows.write_ndjson().encode().splitlines()


class Modes:
    """A folder with a baseline and a config. Each mode gives its model's JSON."""

    def __init__(self, folder, baseline, **settings):
        self.folder, self.settings = folder, settings
        baseline.save(folder / "baseline.json")
        model = {"name": "m", "topic": "t", "baseline": "baseline.json", **settings}
        config = {"version": 1, "kafka": {"bootstrap_servers": "unused"}, "models": [model]}
        self.config = folder / "config.yaml"
        self.config.write_text(yaml.safe_dump(config))

    def monitor(self, scores, labels=None):
        """The status once the scores are counted, and again once the labels are joined."""
        (model,) = load(self.config)[1]
        self.rig = rig = Rig(self.folder, model.reference, poll_size=20_000, **self.settings)
        rig.send(as_messages(scores))
        counted = rig.drain()
        if "batch_gap" in self.settings:
            counted = rig.tick(model.config.batch_gap.ms)
        if labels is None:
            return counted, None
        rig.send(as_messages(labels), labels=True)
        return counted, rig.settle()

    def replay(self, scores, labels=None):
        return self._json("replay", "-c", self.config, *self._files(scores, labels))

    def compare(self, scores, labels=None, *options):
        zone = ["--timezone", self.settings.get("timezone", "UTC")]
        files = self._files(scores, labels)
        return self._json("compare", self.folder / "baseline.json", *files, *zone, *options)

    def report(self, *options):
        return self._json("report", "-c", self.config, *options)

    def _files(self, scores: pl.DataFrame, labels):
        scores.write_csv(self.folder / "scores.csv")
        if labels is None:
            return [self.folder / "scores.csv"]
        labels.write_csv(self.folder / "labels.csv")
        return [self.folder / "scores.csv", "--labels", self.folder / "labels.csv"]

    def _json(self, *arguments):
        done = command(*arguments, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)["models"][0]
