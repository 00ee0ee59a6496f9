"""From the prompts of a Python call to checked requests: replies for `write` and `batch`, a table for `generate`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dabexp.arguments import as_python
from dabexp.checkpoints import Checkpoint
from dabexp.constraints import Constraint
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.prompted import PromptConstraints
from dabexp.errors import require
from dabexp.generation.request import REPLY_LENGTH, Request, wants_keywords
from dabexp.generation.rules import with_rules
from dabexp.generation.settings import ChosenMethod, Options, build_request, facts_for
from dabexp.methods.base import Trainer
from dabexp.presets import resolve, task_file
from dabexp.records import Record
from dabexp.tasks import TaskConfig, Unit
from dabexp.tasks.rows import read_prompt
from dabexp.tasks.units import holds_conversations, load_units

Prompt = str | Sequence[Mapping[str, Any]]


def reply_requests(
    model: Checkpoint,
    prompts: Sequence[Prompt],
    constraints: Sequence[Constraint],
    method: ChosenMethod,
    options: Options,
    trainer: Trainer,
) -> list[Request]:
    """As few as possible, since the prompts of one request share their forward passes."""
    alike: dict[tuple[int, str, bool], list[Unit]] = defaultdict(list)
    for index, (prompt, constraint) in enumerate(zip(prompts, constraints, strict=True)):
        where = f"prompt {index + 1}" if len(prompts) > 1 else "The prompt"
        unit, speaker = _read(as_python(prompt), index, where)
        keywords = tuple(word for part in constraint.leaves() for word in part.asks_for(()))
        alike[id(constraint), speaker, unit.is_conversation].append(replace(unit, keywords=keywords))
    requests = []
    for (_, speaker, is_conversation), units in alike.items():
        chat = True if is_conversation and options.chat is None else options.chat
        constraint = constraints[units[0].prompt_index]
        request = build_request(model, units, constraint, method, replace(options, speaker=speaker, chat=chat))
        requests.append(request.checked(trainer))
    return _merged(requests)


def _read(prompt: Any, index: int, where: str) -> tuple[Unit, str]:
    """The unit, and who wrote its prompt: the user, or the assistant whose message is to be continued."""
    speaker = "user"
    if not isinstance(prompt, str):
        require(
            isinstance(prompt, list) and prompt and all(isinstance(message, Mapping) for message in prompt),
            f"{where} must be a string, or a list of messages. For several prompts, use batch.",
        )
        *earlier, last = prompt
        if str(last.get("role")).strip().casefold() == "assistant":
            is_begun = any(value for key, value in last.items() if key != "role")
            speaker = "assistant" if is_begun else "user"
            # A unit's prompt is its last message, which `read_prompt` takes from the user alone.
            prompt = [*earlier, {**last, "role": "user"}] if is_begun else earlier
    return Unit(index, None, keywords=(), **read_prompt(Record(where, {"prompt": prompt}), "prompt")), speaker


def _merged(requests: list[Request]) -> list[Request]:
    """Requests that differ only in their constraints become one, if the method keeps each chain's own rules."""
    groups: dict[object, list[Request]] = defaultdict(list)
    for number, request in enumerate(requests):
        decoding, vocabulary = request.decoding, request.vocabulary
        layout = vocabulary.chat, vocabulary.speaker, vocabulary.template.tools_on
        shared = repr(request.method), request.cue, decoding.repetition_penalty, layout
        groups[shared if request.method.keeps_rules else number].append(request)
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups.values()]


def _as_one(requests: list[Request]) -> Request:
    named = {str(number): request for number, request in enumerate(requests)}
    return replace(
        requests[0],
        units=[replace(unit, rules=name) for name, request in named.items() for unit in request.units],
        constraint=PromptConstraints(by_key={name: request.constraint for name, request in named.items()}),
        rooms={unit.key: request.budget(unit) for request in requests for unit in request.units},
    )


def table_request(
    model: Checkpoint,
    prompts: list[Any] | str,
    constraint: Constraint,
    method: ChosenMethod | None,
    options: Options,
    trainer: Trainer,
) -> tuple[Request, TaskConfig]:
    """The prompts are read as a run reads them, so rows may bring keywords and rules. The task is for the metrics."""
    if options.chat is None and holds_conversations(prompts, TaskConfig.column):
        options = replace(options, chat=True)
    request = build_request(model, [], constraint, method, options)
    facts = facts_for(model, constraint, options)
    presets = resolve(None, facts)
    task = TaskConfig(
        facts.task,
        prompts,
        samples=request.samples,
        length=request.length,
        preamble=request.preamble,
        forms=options.forms or presets["task.forms"].value,
        target=presets["task.target"].value,
        description=facts.description,
        **_keyword_settings(constraint, options.task),
    )
    request.units = load_units(task, wants_keywords(constraint))
    request.constraint, request.refused = with_rules(
        request.constraint, task, request.units, request.vocabulary, request.length or REPLY_LENGTH
    )
    return request.checked(trainer), task


def _keyword_settings(constraint: Constraint, task: str | None) -> dict[str, Any]:
    """Those of the constraint's keywords, or else of a stated task."""
    for part in constraint.leaves():
        if isinstance(part, Keywords):
            return {"keywords": part.words, "require": part.require, "match": part.match}
    return {key: value for key, value in task_file(task).items() if key in ("topic", "require")}
