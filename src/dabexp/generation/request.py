"""All that one generation needs, and the checks that need no weights.

Python calls build a request in settings.py, and the command line builds one in experiment/job.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pkgutil import resolve_name
from typing import Any, Self

from dabexp.checkpoints import Checkpoint, Served
from dabexp.constraints import Constraint
from dabexp.constraints.conflicts import require_compatible
from dabexp.constraints.occurrences import Forbidden
from dabexp.engine import Chain, Decoding, Engine
from dabexp.engine.bans import Bans
from dabexp.engine.chains import stream_key
from dabexp.engine.chat import ROLES, Turns
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UnsupportedError, require
from dabexp.fingerprint import is_users
from dabexp.generation.cues import RULES, Cue
from dabexp.generation.rules import banned_words, steered_by
from dabexp.methods import Method
from dabexp.methods.base import Trainer
from dabexp.presets import shipped
from dabexp.tasks import Unit
from dabexp.words import filled, forms_of

REPLY_LENGTH = 256  # the most tokens of a text for which no length is stated


@dataclass(frozen=True)
class Names:
    """What the caller calls each setting, for messages. These are the command line's."""

    length: str = "task.length"
    samples: str = "task.samples"
    stop: str = "task.stop"
    banned: str = "decoding.banned"
    forbidden: str = "task.forbidden"
    chat: str = "model.chat=true"
    cue: str = "task.cue"


@dataclass(kw_only=True)
class Request:
    units: list[Unit]  # the prompts
    constraint: Constraint
    method: Method
    vocabulary: Vocabulary
    decoding: Decoding
    length: int | None  # None gives each prompt the room that it leaves, up to REPLY_LENGTH
    samples: int = 1
    seed: int = 0
    cue: Cue = field(default_factory=Cue)
    preamble: str | None = None
    batch_size: int | None = None  # by default, from the free memory
    cache: str = "auto"
    trace: bool = False
    names: Names = field(default_factory=Names)
    refused: dict[Any, str] = field(default_factory=dict)  # by unit key: why its own rules cannot be kept
    rooms: dict[Any, int] = field(default_factory=dict)  # by unit key, where no length is stated

    # What the model reads.

    def chains(self, engine: Engine, unit: Unit) -> list[Chain]:
        """A prompt's samples take the cue's lines in turn, from a place that is the same for every method."""
        lines, statements = self.cue.lines_for(self._asked(unit)), self.statements(unit)
        first = (stream_key(self.seed, "cue") + unit.prompt_index) * self.samples
        chosen = [lines[(first + sample) % len(lines)] for sample in range(self.samples)]
        contexts = {line: tuple(self._context(unit, line, statements)) for line in set(chosen)}
        chains = engine.chains(
            unit.prompt,
            self.samples,
            self.seed,
            *unit.key,
            history=unit.history,
            keywords=unit.keywords,
            preamble=filled(self.preamble, unit.keywords),
        )
        cue = self.cue if self._is_users(unit) else Cue()  # a prefill or a tool's result itself takes no cue
        return [
            replace(
                chain,
                context=contexts[line],
                cue=line.replace(RULES, ""),
                statements=statements,
                cued_prompt=cue.applied(line if cue.lines else "", statements, unit.prompt, unit.keywords),
                rules=unit.rules,
                budget=self.budget(unit),
            )
            for chain, line in zip(chains, chosen, strict=True)
        ]

    def statements(self, unit: Unit) -> str:
        """Its rules in words, if the model is told them."""
        parts = self._parts(unit) if self.cue.tells_rules else []
        sentences = [part.statement(self._asked(unit), unit.keywords) for part in parts]
        return " ".join(dict.fromkeys(filter(None, sentences)))

    def context(self, unit: Unit) -> list[int]:
        """The longest that any of its samples may read."""
        statements = self.statements(unit)
        return max(
            (self._context(unit, line, statements) for line in {*self.cue.lines_for(self._asked(unit))}), key=len
        )

    def _context(self, unit: Unit, line: str, statements: str) -> list[int]:
        instructed = self.method.model_input(self._asked(unit), unit.keywords)
        asked = filled(self.preamble, unit.keywords) + self.cue.applied(line, statements, instructed, unit.keywords)
        if not self.vocabulary.chat:
            return self.vocabulary.context(asked, unit.history)
        if self._is_users(unit):
            turns = (*unit.history, ("user", asked))
        else:
            role, fields = ("assistant", ()) if unit.tool_result is None else ("tool", unit.tool_result)
            turns = (*_with_user_turn(unit.history, asked), (role, unit.prompt, *fields))
        return self.vocabulary.conversation(turns, self.tools(unit))

    def tools(self, unit: Unit) -> list[dict[str, Any]]:
        """The definitions that the chat template shows with it."""
        return [tool for part in self._parts(unit) for tool in part.shown_tools()]

    def _parts(self, unit: Unit) -> list[Constraint]:
        chain = Chain(unit.prompt, (), (), 0, 0, rules=unit.rules)
        return [] if unit.key in self.refused else self.constraint.leaves_for(chain)

    def _is_users(self, unit: Unit) -> bool:
        """Whether the user wrote its prompt, which may also be a tool's result or the start of a reply."""
        return self.vocabulary.speaker == "user" and unit.tool_result is None

    def _asked(self, unit: Unit) -> str:
        """What the user wrote last."""
        if self._is_users(unit):
            return unit.prompt
        return next((turn[1] for turn in reversed(unit.history) if turn[0] == "user"), "")

    # How it is batched.

    def budget(self, unit: Unit) -> int:
        """The most tokens of its texts."""
        return self.rooms.get(unit.key, self.decoding.length)

    def groups(self, units: Sequence[Unit]) -> list[tuple[tuple[str, ...], list[Unit]]]:
        """The units that may share a batch, and the keywords to build their constraint with: none, if they differ."""
        has_users_code = any(is_users(type(part)) for part in (self.method, *self.constraint.leaves()))
        may_mix = self.method.mixes_keywords and not has_users_code
        groups: list[tuple[tuple[str, ...], list[Unit]]] = []
        for _, members in groupby(units, self.budget):  # a batch has one length
            alike = list(members)
            by_keywords = [(keywords, list(same)) for keywords, same in groupby(alike, lambda unit: unit.keywords)]
            groups += [((), alike)] if may_mix and len(by_keywords) > 1 else by_keywords
        return groups

    @property
    def words_for_engine(self) -> tuple[str, ...]:
        """The constraint's banned words, where the method leaves them to `Engine.decode`."""
        return () if self.method.keeps_rules else banned_words(self.constraint)

    # Checks.

    def checked(self, trainer: Trainer) -> Self:
        """Raises UserError for what cannot be written, and settles the length. It loads no weights."""
        method, model = self.method, self.vocabulary.checkpoint
        if method.uses != "logits" and isinstance(model, Served):
            raise UnsupportedError(
                f"{method.called} needs the model's {method.uses}, which a server hides. Try search."
            )
        self.require_fit()
        self.vocabulary.template.prompts_bring_tools = any(map(self.tools, self.units))
        for unit in self.units:
            self._check_conversation(unit)
        used = {unit.key: len(self.context(unit)) for unit in self.units}
        if self.length is None:
            self.rooms = {key: max(min(REPLY_LENGTH, self.vocabulary.limit - size), 1) for key, size in used.items()}
        self.decoding.length = self.length or max(self.rooms.values())
        method.order(trainer, model)
        method.check(self.vocabulary, steered_by(method, self.constraint))
        self._check_stop()
        self._check_constraint()
        for unit in self.units:
            uses = [(model, self.vocabulary.limit, used[unit.key])]
            require_room(unit, self.budget(unit), uses, self.names.length)
        return self

    def require_fit(self, built: Constraint | None = None) -> None:
        """Refuses a method that cannot serve the constraint, and names those that can."""

        def objection(method: Method) -> str | None:
            return method.objection(steered_by(method, self.constraint), built and steered_by(method, built))

        if (reason := objection(self.method)) is not None:
            # With their defaults, and unchecked: some cannot be made without a setting.
            fitting = [name for name in shipped("method") if objection(object.__new__(method_class(name))) is None]
            kind = steered_by(self.method, self.constraint).kind
            raise UnsupportedError(
                f"{self.method.called} cannot serve constraint={kind}. {reason}".strip()
                + (f"\nThese can: {', '.join(fitting)}." if fitting else "")
            )

    def _check_conversation(self, unit: Unit) -> None:
        require(
            self.vocabulary.chat or not unit.is_conversation,
            f"{unit.where} is a conversation, which needs {self.names.chat}.",
        )
        for number, (role, *_) in enumerate(unit.history, start=1):
            require(
                self.vocabulary.template.knows(role),
                f"{unit.where}, message {number}: the role {role} is unknown. Choose from: {', '.join(ROLES)}.",
            )

    def _check_stop(self) -> None:
        if self.decoding.stop != "sentence":
            return
        if not self.method.obeys_banned_words:
            raise UnsupportedError(
                f"{self.method.called} writes texts of one length, so {self.names.stop} cannot be sentence."
            )
        require(
            self.vocabulary.end_tokens,
            f"{self.names.stop}=sentence needs an end-of-text token, and {self.vocabulary.checkpoint.name} has none.",
        )

    def _check_constraint(self) -> None:
        by_decoding = Bans(self.vocabulary, self.decoding.banned)
        by_constraint = Bans(self.vocabulary, [], banned_words(self.constraint))
        sources = [(self.names.banned, by_decoding), (self.names.forbidden, by_constraint)]
        for name, bans in sources:
            if bans.words and not self.method.obeys_banned_words:
                raise UnsupportedError(f"{self.method.called} cannot keep out the words of {name}.")
        parts = self.constraint.leaves()
        for keywords, budget in dict.fromkeys((unit.keywords, self.budget(unit)) for unit in self.units):
            for part in parts:
                part.check(self.vocabulary, budget, keywords)
                for keyword in part.asks_for(keywords):
                    for name, bans in sources:
                        require(
                            any(map(bans.allows, forms_of(keyword))),
                            f"The keyword '{keyword}' cannot be written under {name}. Take one of them out.",
                        )
            require_compatible([*parts, Forbidden(words=by_decoding.words)] if by_decoding.words else parts, keywords)

    def warnings(self) -> list[str]:
        found = []
        if spaced := [unit for unit in self.units if unit.prompt.endswith(" ") and not self.vocabulary.chat]:
            found.append(
                f"{spaced[0].where} ends in a space ({len({unit.prompt_index for unit in spaced})} in all). "
                "The space becomes a token of its own, which changes the text: remove it unless you mean it."
            )
        if empty := [unit for unit in self.units if not unit.prompt.strip() and not self.preamble]:
            found.append(f"{empty[0].where} is an empty prompt ({len({unit.prompt_index for unit in empty})} in all).")
        model = self.vocabulary.checkpoint  # a folder's name does not tell which model it holds
        if self.method.logit_scale == "paper" and not model.local and not model.name.endswith("gpt2-large"):
            found.append(
                f"The paper's logit scale was made for GPT-2 large, and can write gibberish on {model.name}. "
                "For another model, use profile=default."
            )
        return found


def _with_user_turn(history: Turns, content: str) -> Turns:
    """With this as the user's last turn."""
    for at in reversed(range(len(history))):
        if history[at][0] == "user":
            return (*history[:at], ("user", content, *history[at][2:]), *history[at + 1 :])
    return (*history, ("user", content)) if content else history


def wants_keywords(constraint: Constraint) -> bool:
    """Whether some part of it would ask for a prompt's keywords, if there were any."""
    return any("?" in part.asks_for(["?"]) for part in constraint.leaves())


def method_class(name: str) -> type[Method]:
    return resolve_name(shipped("method")[name]["_target_"])


def require_room(
    unit: Unit, length: int, uses: Sequence[tuple[Checkpoint, int, int]], name: str = Names.length
) -> None:
    """`uses` gives each model, its limit, and the tokens that the prompt takes of it. `name` is the length's."""
    for checkpoint, limit, used in uses:
        require(
            used + length <= limit,
            f"{unit.where}: {used} tokens and {name}={length} exceed the limit of {limit} "
            f"of {checkpoint.name}. Shorten the prompt or the length.",
        )
