"""The settings of the commands that write or score texts, and each command's schema."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from omegaconf import MISSING

from dabexp.errors import require, require_choice, require_folder_name, require_range
from dabexp.experiment.config.reports import AboutConfig, ReportConfig
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.config.training import TrainConfig
from dabexp.metrics.config import MetricsConfig
from dabexp.presets import DEFAULTS, PROFILES
from dabexp.tasks import MAX_TEXTS, TaskConfig

MAX_JOBS = 10_000


@dataclass
class ModelConfig:
    name: str | None = None
    chat: bool | None = None  # by default, whether the model has a chat template
    date: str | None = None  # for a chat template that prints today's; by default, see `job.plan`
    template: Any = None  # the chat template's options, such as {enable_thinking: true}
    url: str | None = None  # a server that runs it. `name` then gives only the tokenizer
    timeout: float | None = None  # seconds for one request
    parallel: int | None = None  # texts in one request
    served_name: str | None = None  # which of the server's models, where it has several

    def __post_init__(self) -> None:
        require(self.url or not self.served_name, "model.served_name needs model.url.")
        require(isinstance(self.template, dict | None), "model.template takes options: '{enable_thinking:false}'.")


@dataclass
class DecodingConfig:
    repetition_penalty: float = DEFAULTS["decoding.repetition_penalty"]
    banned: list[Any] = field(default_factory=DEFAULTS["decoding.banned"].copy)


@dataclass
class LoggerConfig:
    name: str = "none"
    project: str = "dabexp"
    entity: str | None = None
    group: str | None = None
    mode: str | None = None

    def __post_init__(self) -> None:
        require_choice("logger.name", self.name, ["none", "wandb"])
        require_choice("logger.mode", self.mode, [None, "online", "offline", "disabled"])


@dataclass
class CommonConfig:
    task: TaskConfig = MISSING
    model: ModelConfig = field(default_factory=ModelConfig)
    constraint: dict[str, Any] = field(default_factory=dict)  # checked against its `_target_`
    metrics: MetricsConfig = field(default_factory=MetricsConfig)
    logger: LoggerConfig = field(default_factory=LoggerConfig)
    profile: str = "default"
    device: str = "auto"
    results_dir: str = "results"
    force: bool = False
    report: bool = True
    table: str | None = None  # the table that the run joins; by default, its task's
    about: AboutConfig = field(default_factory=AboutConfig)

    def __post_init__(self) -> None:
        if self.table is not None:
            require_folder_name("table", self.table)
        require_choice("profile", self.profile, PROFILES)


@dataclass
class RunConfig(CommonConfig):
    method: dict[str, Any] = field(default_factory=dict)  # checked against its `_target_`
    decoding: DecodingConfig = field(default_factory=DecodingConfig)
    prompt: str | None = None
    seed: int = 0
    tuned: bool = True  # whether the presets that `dabexp tune` found apply
    precision: str = "auto"
    batch_size: str = "auto"
    cache: str = "auto"
    shard: str = "0/1"
    trace: bool = False
    dry_run: bool = False
    objective: str | None = None  # the metric that a searching sweeper is given; by default, the constraint's score
    grids: list[str] = field(default_factory=list)  # a sweep that is no single grid: each line is one, as typed

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.model.name, "model.name needs a Hub id or a folder.")
        require_choice("cache", self.cache, ["auto", "tree", "static", "graph"])
        require(self.task.length or self.model.chat, "task.length needs a number of tokens.")
        require(self.model.chat or not self.task.system, "task.system needs model.chat=true.")
        require(self.prompt is None or self.task.prompts is None, "Give prompt or task.prompts, not both.")
        sized = re.fullmatch(r"auto|[1-9]\d*", self.batch_size)
        require(sized, f"batch_size={self.batch_size} must be auto, or 1 or more.")
        require(
            re.fullmatch(r"\d+/\d+", self.shard) and self.shard_index < self.shard_count,
            f"shard={self.shard} must be I/N, with I from 0 to N - 1.",
        )
        require(not self.force or self.shard_count == 1, "force=true would erase the other shards. Drop shard=.")

    @property
    def shard_index(self) -> int:
        return int(self.shard.split("/")[0])

    @property
    def shard_count(self) -> int:
        return int(self.shard.split("/")[1])


@dataclass
class ScoreConfig(CommonConfig):
    input: str = MISSING
    label: str | None = None


@dataclass
class JudgeCheckConfig(CommonConfig):
    input: str = MISSING
    metric: str = "on_target"
    column: str = "rating"
    max_rows: int = MAX_TEXTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("max_rows", self.max_rows, 2, MAX_TEXTS)


@dataclass
class TuneConfig(RunConfig):
    name: str | None = None  # of the preset; by default, METHOD_TASK
    trials: int = 8
    min_distinct_2: float = 0.75

    def __post_init__(self) -> None:
        super().__post_init__()
        require_folder_name("name", self.name or "default")
        require_range("trials", self.trials, 1, MAX_JOBS)
        require_range("min_distinct_2", self.min_distinct_2, 0, 1)
        require(self.task.samples > 1, "Tuning needs task.samples of 2 or more, to measure variety.")
        require(self.shard_count == 1 and not self.dry_run, "Tuning takes neither shard nor dry_run.")


SCHEMAS = {
    "run": RunConfig,
    "score": ScoreConfig,
    "report": ReportConfig,
    "train": TrainConfig,
    "tune": TuneConfig,
    "judge": JudgeCheckConfig,
    "runs": RunsConfig,
}


def bare_words(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Parts `show 07c6 where=…` into the overrides, and the values that its other words give: an action, then ids."""
    of_a_run = {entry.name for entry in fields(RunConfig)} - {entry.name for entry in fields(RunsConfig)}
    for key, equals, value in (word.partition("=") for word in words):
        advice = f"To pick runs by a setting, write where='{{{key}:{value}}}'."
        require(not equals or key.partition(".")[0] not in of_a_run, f"dabexp runs has no option {key}. {advice}")
    bare = [word for word in words if "=" not in word]
    values: dict[str, Any] = {"action": bare[0]} if bare else {}
    return [word for word in words if "=" in word], values | ({"ids": bare[1:]} if bare[1:] else {})
