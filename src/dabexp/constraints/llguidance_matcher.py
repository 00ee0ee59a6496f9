"""llguidance's matcher, made to read text and never to change. Its tokens are the 256 bytes, so it fits any model."""

import string
from functools import cache, cached_property
from typing import ClassVar

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from dabexp.errors import UserError

_END = 256
_PLAIN = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " \n\t"
_FUEL = 1_000_000  # about a tenth of a second for one step
_MAX_FORCED = 256  # characters at a time


class _Bytes:
    tokens: ClassVar[list[bytes]] = [*(bytes([value]) for value in range(_END)), b"<end>"]
    eos_token_id, bos_token_id, special_token_ids = _END, None, (_END,)

    def __call__(self, text: bytes) -> list[int]:
        return list(text)


@cache
def _tokenizer() -> LLTokenizer:
    return LLTokenizer(TokenizerWrapper(_Bytes()), slices=[])


class GrammarMatcher:
    """Most are made only to be asked whether they exist, so the library's matcher is copied when it is first needed."""

    def __init__(self, name: str, parent: LLMatcher, unread: bytes = b"") -> None:
        self.name, self._parent, self._unread = name, parent, unread

    @classmethod
    def of(cls, name: str, grammar: str) -> "GrammarMatcher":
        limits = LLParserLimits(step_lexer_fuel=_FUEL, verbose_errors=False)
        matcher = cls(name, LLMatcher(_tokenizer(), grammar, log_level=0, limits=limits))
        matcher._check(matcher._parent)
        return matcher

    def _check(self, matcher: LLMatcher) -> None:
        if matcher.is_error():
            lines = matcher.get_error().splitlines()
            cause = next((line for line in lines if line.startswith("error: ")), lines[0]).removeprefix("error: ")
            cause = cause.split(" (in regex): ")[-1].partition(". Enable")[0]  # an option that would not keep it
            cause = cause.replace("NoExtensionBias", "no text keeps it")
            raise UserError(f"{self.name} cannot be enforced: {cause.rstrip('.'):.200}.")

    @cached_property
    def _copy(self) -> LLMatcher:
        matcher = self._parent.deep_copy()
        if self._unread:
            matcher.consume_tokens(list(self._unread))
        self._read_mask(matcher)
        return matcher

    def _read_mask(self, matcher: LLMatcher) -> bytes:
        """Only this renews the lexer's fuel, and shows that it ran out. Asked anything else, it just refuses."""
        mask = bytes(_END) if matcher.is_stopped() else matcher.compute_logit_bias()[:_END]
        self._check(matcher)
        return mask

    def _takes(self, tokens: list[int]) -> bool:
        if self._copy.validate_tokens(tokens) == len(tokens):
            return True
        self._read_mask(self._copy)
        return False

    def takes(self, text: str) -> bool:
        return self._takes(list(text.encode(errors="surrogatepass")))

    def ends_with(self, text: str) -> bool:
        """Whether it is complete after `text`."""
        return self._takes([*text.encode(), _END]) if text else self._copy.is_accepting()

    def advance(self, text: str) -> "GrammarMatcher | None":
        return GrammarMatcher(self.name, self._copy, text.encode()) if self.takes(text) else None

    @cached_property
    def _mask(self) -> bytes:
        return self._read_mask(self._copy)

    @cached_property
    def characters(self) -> str:
        """The plain ones that may come next, letters first. Where there is none, one other."""
        plain = "".join(character for character in _PLAIN if self._mask[ord(character)])
        if plain or not any(self._mask):
            return plain
        data = bytes([next(value for value in range(_END) if self._mask[value])])
        while not data.decode(errors="ignore"):
            data += bytes([next(value for value in range(0x80, 0xC0) if self._takes([*data, value]))])
        return data.decode()

    @cached_property
    def forced(self) -> str:
        if self._copy.is_accepting() or _END - self._mask.count(0) != 1:
            return ""
        return self._copy.compute_ff_bytes().decode(errors="ignore")[:_MAX_FORCED]
