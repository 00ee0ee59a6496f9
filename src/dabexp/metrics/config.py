"""The settings under `metrics`: which metrics a run gets, and their judges."""

from dataclasses import dataclass, field
from typing import Any

from dabexp.errors import require_choice


@dataclass
class JudgeConfig:
    name: str | None = None
    label: str | None = None
    output: str = "auto"


@dataclass
class NamedConfig:
    name: str | None = None


@dataclass
class BertScoreConfig:
    name: str | None = None
    layer: int = 10
    references: str | None = None


@dataclass
class MetricsConfig:
    names: list[str] | None = None  # by default, all that apply but perplexity_full
    add: list[Any] = field(default_factory=list)  # names, `evaluate` modules, and classes by `_target_`
    precision: str = "fp32"
    on_target: JudgeConfig = field(default_factory=JudgeConfig)
    sound: JudgeConfig = field(default_factory=JudgeConfig)
    relevance: NamedConfig = field(default_factory=NamedConfig)
    external: JudgeConfig = field(default_factory=JudgeConfig)
    second_external: JudgeConfig = field(default_factory=JudgeConfig)
    toxicity: JudgeConfig = field(default_factory=JudgeConfig)
    second_toxicity: JudgeConfig = field(default_factory=JudgeConfig)
    cola: JudgeConfig = field(default_factory=JudgeConfig)
    perplexity: NamedConfig = field(default_factory=NamedConfig)
    bertscore: BertScoreConfig = field(default_factory=BertScoreConfig)
    entailment: NamedConfig = field(default_factory=NamedConfig)

    def __post_init__(self) -> None:
        require_choice("metrics.precision", self.precision, ["auto", "fp32", "bf16", "int8"])
