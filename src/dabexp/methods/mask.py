"""The rival for JSON and tool calls: llguidance's own mask over the model's tokens, with nothing added."""

import json
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import llguidance.hf
from llguidance import LLMatcher, LLTokenizer

from dabexp.constraints import Constraint
from dabexp.constraints.json import Json
from dabexp.constraints.matcher import AllOf
from dabexp.constraints.tools import Tools
from dabexp.engine import Chain, Chains, Engine
from dabexp.engine.tool_calls import CallFormat
from dabexp.errors import require
from dabexp.methods.base import Listing, Samples
from dabexp.methods.search import Drafting
from dabexp.methods.search.drafting import Drafter
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Scheduler
from dabexp.methods.search.results import samples_of
from dabexp.streams import finished

# Its default allows any run of white space, in which a small model can spend all its tokens.
_JSON_OPTIONS = {"x-guidance": {"whitespace_pattern": r"[ \n\t]{1,24}"}}


@dataclass(kw_only=True)
class Mask(Drafting):
    """It keeps the grammar of the first `json` or `tools`. Any other rule is only stated, and then checked."""

    listing: ClassVar[Listing] = Listing(
        "Plain mask",
        36,
        "#99ddff",
        marker="8",
        about="The model reads the rule, and llguidance forbids each token that would break its grammar.",
    )

    def stream(self, engine: Engine, constraint: Constraint, chains: Chains) -> Generator[list[str], None, Samples]:
        yield from ()
        vocabulary = engine.vocabulary
        size = max(engine.vocabulary_size, len(vocabulary.tokenizer))
        tokenizer = llguidance.hf.from_tokenizer(vocabulary.tokenizer, size, vocabulary.end_tokens[0])
        drafters = [Drafter(self.sampling, engine, chain, keeps_logits=True) for chain in chains]
        writers = [_masked_reply(drafter, _matcher(tokenizer, constraint, drafter.chain)) for drafter in drafters]
        replies = finished(Scheduler(engine).run(writers))
        drawn = [drafter.drawn for drafter in drafters]
        return samples_of(engine, constraint, chains, replies, [[reply] for reply in replies], drawn)

    def passes(self) -> tuple[float, float]:
        return 1, 1


def _masked_reply(drafter: Drafter, matcher: LLMatcher) -> Asks[Hypothesis]:
    """A token that the mask forbids is drawn again among those that it allows, so a server can write in runs."""
    vocabulary = drafter.engine.vocabulary
    reply = Hypothesis(vocabulary, drafter.engine.prefix(drafter.chain.context), AllOf([]))
    while len(reply.tokens) < drafter.limit:
        for drawn in (yield from drafter.draw(reply)):
            drafter.count(token := drawn)
            if not (mask := matcher.compute_logit_bias())[drawn]:
                (candidates,) = yield [replace(drafter.rank(reply), count=None)]
                allowed = [index for index, one in enumerate(candidates.tokens) if mask[one]]
                token = candidates.tokens[drafter.sample(candidates, allowed)] if allowed else vocabulary.end_tokens[0]
            reply = replace(reply, prefix=reply.prefix.then(token), tokens=(*reply.tokens, token))
            if token in vocabulary.end_tokens or vocabulary.has_stopped(reply.tokens):
                return reply
            matcher.consume_token(token)
            if token != drawn:
                break
    return reply


def _matcher(tokenizer: LLTokenizer, constraint: Constraint, chain: Chain) -> LLMatcher:
    rules = [rule for rule in constraint.leaves_for(chain) if isinstance(rule, Json | Tools)]
    if not rules:
        lark = r"start: /(.|\n)*/"
    elif isinstance(rules[0], Tools):
        assert chain.vocabulary
        lark = _calls(rules[0], chain.vocabulary.template.required_call_format(), tokenizer)
    else:
        lark = f"start: {_value(json.loads(rules[0].schema_text))}"
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)
    require(not matcher.is_error(), f"method=mask cannot keep a schema: {matcher.get_error():.200}. Try search.")
    return matcher


def _calls(rule: Tools, call_format: CallFormat, tokenizer: LLTokenizer) -> str:
    """A Lark grammar of calls in the model's own format, after any words that are allowed."""
    tags = (call_format.opening, call_format.closing)
    opening, closing = (tag and (tag if _is_special(tokenizer, tag) else json.dumps(tag)) for tag in tags)
    start = {"auto": "WORDS? call*", "required": "call+", "none": "WORDS"}.get(rule.choice, "call")
    call = f"{opening} BREAK? {_value(rule.call_schema(call_format))} BREAK?" + (
        f" {closing} BREAK?" if closing else ""
    )
    return "\n".join([f"start: {start}", f"call: {call}", r'BREAK: "\n"', r"WORDS: /[^<]+/"])


def _is_special(tokenizer: LLTokenizer, tag: str) -> bool:
    tokens = tokenizer.tokenize_str(tag, parse_special=True)
    return len(tokens) == 1 and tokenizer.is_special_token(tokens[0])


def _value(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(schema | _JSON_OPTIONS)}"
