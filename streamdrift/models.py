"""Load a config's models with their baselines, and check the two against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streamdrift.config.loading import ConfigLines, KeyPath, read_config
from streamdrift.config.model import ModelConfig
from streamdrift.config.root import Config
from streamdrift.config.rulebook import rule_problems, rulebook
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.evaluation.model import Model
from streamdrift.errors import InputError, suggest
from streamdrift.inputs.baseline_file import read_baseline

MAX_FEATURE_WINDOWS = 50_000  # about a million series


@dataclass(frozen=True, kw_only=True)
class ConfiguredModel(Model):
    """A model as `evaluate` takes it, with the part of the config that it came from."""

    config: ModelConfig

    @classmethod
    def of(cls, whole: Config, config: ModelConfig, reference: CompiledBaseline) -> Self:
        return cls(
            config=config,
            name=config.name,
            zone=config.timezone,
            reference=reference,
            rulebook=rulebook(whole, config, reference),
            windows=config.rolling_windows,
            history_ms=config.history.ms,
            batch_gap_ms=config.batch_gap.ms if config.batch_gap else None,
            policy=config.policy,
            cohort_length=config.cohort,
        )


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
    return config, [ConfiguredModel.of(config, *pair) for pair in pairs]


def load_config(path: Path) -> Config:
    """Read the config alone, checked as far as it can be before its baselines have been made."""
    config, source = read_config(path)
    if all(model.baseline.exists() for model in config.models):
        return _with_models(config, source)[0]
    source.refuse(rule_problems(config, None))
    return config
