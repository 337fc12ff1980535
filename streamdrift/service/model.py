"""A configured model, with its baseline loaded and checked against the config."""

from dataclasses import dataclass
from pathlib import Path

from streamdrift.config import Config, ModelConfig
from streamdrift.core.panes import Ladder
from streamdrift.core.snapshot import Reference
from streamdrift.errors import InputError, suggest
from streamdrift.inputs.baseline_file import dumps, read_baseline
from streamdrift.inputs.config_file import read_config
from streamdrift.inputs.kafka.choose import make_client
from streamdrift.inputs.kafka.client import Client
from streamdrift.store.database import Database
from streamdrift.store.stream import Stream


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    reference: Reference

    @property
    def ladder(self) -> Ladder:
        windows = [window.ms for window in self.config.windows]
        return Ladder(windows, self.config.history.ms, self.config.timezone)

    def stream(self, database: Database) -> Stream:
        baseline, fingerprint = dumps(self.reference.baseline), self.reference.fingerprint
        return Stream(database, self.config.name, fingerprint, baseline, self.ladder.sizes)


def load(path: Path) -> tuple[Config, list[Model]]:
    config, source = read_config(path)
    models, problems = [], []
    for at, model in enumerate(config.models):
        try:
            baseline, fingerprint = read_baseline(model.baseline)
        except InputError as error:
            problems.append(source.say(("models", at, "baseline"), str(error)))
            continue
        names = [feature.name for feature in baseline.features]
        for position, name in enumerate(model.exclude):
            if name not in names:
                problem = f"the baseline has no feature {name!r}. {suggest(name, names)}"
                problems.append(source.say(("models", at, "exclude", position), problem))
        models.append(Model(model, Reference.of(baseline, fingerprint, model.exclude)))
    if problems:
        raise InputError("\n".join(problems))
    return config, models


def kafka_client(config: Config, model: Model) -> Client:
    group = f"{config.kafka.group}.{model.config.name}"
    return make_client(config.kafka.client, config.kafka.bootstrap_servers, group)
