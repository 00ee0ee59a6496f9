"""The matchers of a reply that may call tools: words, then each call's JSON between the tags of the model's format."""

from dataclasses import dataclass, replace

from dabexp.constraints.json_matcher import JsonMatcher
from dabexp.constraints.matcher import Backtrack, Matcher, Wrapper
from dabexp.constraints.strictness import strict
from dabexp.engine.tool_calls import CallFormat

_MOST_SPACE = 4  # characters of white space before a tag


@dataclass(frozen=True)
class CallRules:
    format: CallFormat
    json: JsonMatcher  # that has read nothing
    may_speak: bool
    may_call: bool
    may_repeat: bool

    def strict(self) -> "CallRules":
        return replace(self, json=self.json.strict())

    @property
    def shortest(self) -> str:
        """The shortest call, after its opening tag."""
        return self.json.completion + self.format.ending


@dataclass(frozen=True)
class BeforeCalls(Matcher):
    rules: CallRules
    tail: str = ""  # the end of the words, in which a tag may have begun

    def advance(self, text: str) -> Matcher | None:
        rules, opening, closing = self.rules, self.rules.format.opening, self.rules.format.closing
        if not rules.may_speak:
            return _BeforeTag(rules, opening, is_optional=False).advance(text)
        words, tag, rest = (self.tail + text).partition(opening)
        has_stray_tag = any(known and known in words.lower() for known in (opening, closing))
        if has_stray_tag or (tag and not rules.may_call):
            return None
        return _InCall(rules, rules.json).advance(rest) if tag else BeforeCalls(rules, words[-len(opening + closing) :])

    def strict(self) -> Matcher:
        return replace(self, rules=self.rules.strict())

    @property
    def is_accepting(self) -> bool:
        return self.rules.may_speak

    @property
    def suggestions(self) -> tuple[str, ...]:
        return () if self.rules.may_speak else (self.rules.format.opening,)

    @property
    def completion(self) -> str:
        return "" if self.rules.may_speak else self.rules.format.opening + self.rules.shortest

    @property
    def in_grammar(self) -> bool:
        return not self.rules.may_speak


@dataclass(frozen=True)
class _InCall(Matcher):
    rules: CallRules
    json: JsonMatcher

    def advance(self, text: str) -> Matcher | None:
        json: JsonMatcher | None = self.json
        for at, character in enumerate(text):
            if json and not json.parser.text and character == "\n":
                continue  # the format's own, which strict JSON would refuse
            json = json and json.advance(character)
            if json and json.parser.is_complete:
                return _after_json(self.rules).advance(text[at + 1 :]) if json.is_accepting else None
        return None if json is None else _InCall(self.rules, json)

    def strict(self) -> Matcher:
        return _InCall(self.rules.strict(), self.json.strict())

    @property
    def is_accepting(self) -> bool:
        return False

    @property
    def suggestions(self) -> tuple[str, ...]:
        return self.json.suggestions

    def backtrack(self, refused: str) -> Backtrack:
        return self.json.backtrack(refused)

    @property
    def completion(self) -> str:
        return self.json.completion and self.json.completion + self.rules.format.ending

    @property
    def in_grammar(self) -> bool:
        return True


@dataclass(frozen=True)
class _BeforeTag(Matcher):
    """Where only white space and one tag can come. A reply may end before an optional one."""

    rules: CallRules
    tag: str  # empty where none can come
    is_optional: bool
    space: int = 0
    written: int = 0  # characters of the tag

    def advance(self, text: str) -> Matcher | None:
        rest, unwritten = text if self.written else text.lstrip(" \n"), self.tag[self.written :]
        space = self.space + len(text) - len(rest)
        if space > _MOST_SPACE:
            return None
        if unwritten and rest.startswith(unwritten):
            is_opening = self.tag == self.rules.format.opening
            after = _InCall(self.rules, self.rules.json) if is_opening else _after_call(self.rules)
            return after.advance(rest[len(unwritten) :])
        return replace(self, space=space, written=self.written + len(rest)) if unwritten.startswith(rest) else None

    def strict(self) -> Matcher:
        """It takes no more white space, but for the line break before a closing tag."""
        is_break_due = self.tag and self.tag == self.rules.format.closing and not self.space
        return replace(self, rules=self.rules.strict(), space=_MOST_SPACE - bool(is_break_due))

    @property
    def is_accepting(self) -> bool:
        return self.is_optional and not self.written

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.tag[self.written :],) if self.tag else ()

    @property
    def completion(self) -> str:
        if self.is_accepting:
            return ""
        return self.tag[self.written :] + (self.rules.shortest if self.tag == self.rules.format.opening else "")

    @property
    def in_grammar(self) -> bool:
        return True


def _after_json(rules: CallRules) -> Matcher:
    return _BeforeTag(rules, rules.format.closing, is_optional=False) if rules.format.closing else _after_call(rules)


def _after_call(rules: CallRules) -> Matcher:
    may_repeat = rules.may_repeat and not rules.format.is_list
    return _BeforeTag(rules, rules.format.opening if may_repeat else "", is_optional=True)


@dataclass(frozen=True)
class UntilCall(Wrapper):
    """Another rule's matcher, which is dropped at the token that opens a call."""

    opening: str

    def advance(self, text: str) -> Matcher | None:
        if self.opening in text:
            return Matcher()
        inner = self.inner.advance(text)
        return None if inner is None else UntilCall(inner, self.opening)

    def strict(self) -> Matcher:
        return UntilCall(strict(self.inner), self.opening)
