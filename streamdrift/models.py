"""A configured model, with its baseline loaded and checked against the config."""

from dataclasses import dataclass
from pathlib import Path

from streamdrift.config.loading import ConfigLines, KeyPath, read_config
from streamdrift.config.model import ModelConfig
from streamdrift.config.root import Config
from streamdrift.config.rulebook import rule_problems, rulebook
from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.panes import PaneSchedule
from streamdrift.errors import InputError, suggest
from streamdrift.inputs.baseline_file import read_baseline

MAX_FEATURE_WINDOWS = 50_000  # about a million series


@dataclass(frozen=True)
class ConfiguredModel:
    config: ModelConfig
    reference: CompiledBaseline
    rulebook: Rulebook

    @property
    def schedule(self) -> PaneSchedule:
        config = self.config
        batches = config.batch_gap is not None
        return PaneSchedule(config.windows_ms.values(), config.history.ms, config.timezone, batches)


def load(path: Path) -> tuple[Config, list[ConfiguredModel]]:
    return _with_models(*read_config(path))


def _with_models(config: Config, source: ConfigLines) -> tuple[Config, list[ConfiguredModel]]:
    references, watched = [], 0
    problems: list[tuple[KeyPath, str]] = []
    for at, model in enumerate(config.models):
        try:
            baseline, fingerprint = read_baseline(model.baseline)
        except InputError as error:
            problems.append((("models", at, "baseline"), str(error)))
            continue
        names = [feature.name for feature in baseline.features]
        watched += len(set(names) - set(model.exclude)) * len(model.windows)
        if watched > MAX_FEATURE_WINDOWS:
            problem = (
                f"the models' features times their windows come to over {MAX_FEATURE_WINDOWS:,}, "
                "too many series for one scrape. Exclude features, or run a second monitor."
            )
            source.refuse([*problems, (("models", at), problem)])
        for position, name in enumerate(model.exclude):
            if name not in names:
                problem = f"the baseline has no feature {name!r}. {suggest(name, names)}"
                problems.append((("models", at, "exclude", position), problem))
        roles = {"--id": baseline.id, "--label": baseline.label}
        if model.labels and (lacking := " and ".join(k for k, v in roles.items() if not v)):
            problem = f"to be joined with labels, the baseline must be made with {lacking}."
            problems.append((("models", at, "labels"), problem))
        references.append(CompiledBaseline.of(baseline, fingerprint, model.exclude))
    source.refuse([*problems, *rule_problems(config, None if problems else references)])
    pairs = zip(config.models, references, strict=True)
    return config, [
        ConfiguredModel(model, each, rulebook(config, model, each)) for model, each in pairs
    ]


def load_config(path: Path) -> Config:
    """The config alone, checked as far as it can be before its baselines have been made."""
    config, source = read_config(path)
    if all(model.baseline.exists() for model in config.models):
        return _with_models(config, source)[0]
    source.refuse(rule_problems(config, None))
    return config
