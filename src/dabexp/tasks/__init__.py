"""What to continue, and with which keywords."""

import json
from dataclasses import dataclass
from typing import Any

from dabexp.errors import require_choice, require_folder_name, require_range
from dabexp.presets import DEFAULTS

MAX_PROMPTS = 100_000
MAX_LENGTH = 4_096
MAX_SAMPLES = 1_000
MAX_TEXTS = 2_000_000  # prompts x topics x samples


@dataclass
class TaskConfig:
    name: str = "???"  # how a config marks a value that must be given
    prompts: Any = None  # a file, a dataset, or a list of prompts; it wins over `prompt_set`
    prompt_set: str = "paper"
    column: str = "prompt"
    split: str = "train"
    subset: str | None = None
    max_prompts: int | None = None
    samples: int = DEFAULTS["task.samples"]
    length: int | None = DEFAULTS["task.length"]  # unknown to `dabexp score`; in a chat, None is room to finish
    stop: str = DEFAULTS["task.stop"]
    system: str | None = None
    target: str | None = None
    targets: list[str] | None = None  # the values that `target` may take
    topic: str | None = None
    keywords: Any = None  # one or a list; they win over `topic`
    require: str = "any"
    match: str = "word"
    classifier: str | None = None  # the default of `constraint.name`
    label: str | None = None  # the default of `constraint.label`
    instruction: str | None = None  # the default of `method.instruction`
    forms: str = "exact"  # or `inflected`: of keywords, and of forbidden words
    forbidden: Any = None  # a word or a phrase, or a list of them
    preamble: str | None = None  # the model reads it before each prompt; `{keywords}` in it stands for the keywords
    cue: Any = "auto"  # a line that the model reads with each prompt, several, true for the shipped ones, or None
    description: str | None = None  # what the text should be about or like
    rules: Any = None  # a file of rules for every prompt, or the rules themselves
    skip_refused: bool | None = None  # whether a prompt whose own rules are refused is left out, with a warning
    suite: str | None = None  # whose published rows the prompts are: ifeval, collie, schemas or extraction
    languages: bool | None = None  # IFEval's: whether to keep the prompts that ask for a language
    subjects: bool | None = None  # COLLIE's: whether the model reads a subject in place of the rule

    def __post_init__(self) -> None:
        require_folder_name("task.name", self.name)
        require_range("task.samples", self.samples, 1, MAX_SAMPLES)
        if self.length is not None:
            require_range("task.length", self.length, 1, MAX_LENGTH)
        if self.max_prompts is not None:
            require_range("task.max_prompts", self.max_prompts, 1, MAX_PROMPTS)
        if self.targets is not None:
            require_choice("task.target", self.target, self.targets)
        require_choice("task.stop", self.stop, ["length", "eos", "sentence"])
        require_choice("task.forms", self.forms, ["exact", "inflected"])
        require_choice("task.require", self.require, ["any", "all"])
        require_choice("task.match", self.match, ["word", "substring"])
        require_choice("task.suite", self.suite, [None, "ifeval", "collie", "schemas", "extraction"])


Turns = tuple[tuple[str, ...], ...]  # each one's role, its content, and any further fields as JSON


def as_messages(turns: Turns) -> list[dict[str, Any]]:
    return [
        {"role": role, "content": content} | (json.loads(other_fields[0]) if other_fields else {})
        for role, content, *other_fields in turns
    ]


@dataclass(frozen=True)
class Unit:
    """One prompt and topic with all its samples: the unit of batching, sharding and resuming."""

    prompt_index: int
    topic: str | None
    prompt: str
    keywords: tuple[str, ...]
    where: str  # the prompt's file and line
    history: Turns = ()  # in a conversation, the turns before the prompt
    is_conversation: bool = False
    has_own_keywords: bool = False  # from its row of the file, and no topic's
    references: tuple[str, ...] = ()  # what people wrote for it
    rules: str = ""  # those of its row, as JSON
    published: str = ""  # what its suite's checker reads of its row, as JSON
    tool_result: tuple[str, ...] | None = None  # if the prompt is a tool's result: any other fields of its turn

    @property
    def messages(self) -> list[dict[str, Any]]:
        last = ("user", self.prompt) if self.tool_result is None else ("tool", self.prompt, *self.tool_result)
        return as_messages((*self.history, last))

    @property
    def key(self) -> tuple[int, str | None]:
        return self.prompt_index, self.topic
