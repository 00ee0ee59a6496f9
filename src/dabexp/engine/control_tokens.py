"""The tokens that mark out a conversation, such as `<|im_end|>` and `<tool_call>`."""

import re
from functools import cached_property
from typing import Any

import tokenizers

Span = tuple[int, int]  # the start and end of a token, in characters

_MARKUP = re.compile(r"<\S+>|\[/?[A-Z_]+\]")
# Gemma has a token for each of these, and writes HTML with them.
_HTML_TAG = re.compile(
    r"</?(a|b|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span|strong|sub|sup"
    r"|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)


class ControlTokens:
    """A tokenizer's special tokens, and its other added tokens that are markup.

    Tokenizers leave tags such as `</think>` unmarked, so that decoding keeps them. They also add plain text, such as
    runs of spaces, so being added does not make a control token.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        template = str(tokenizer.chat_template)
        self._unmarked = {
            token for token, entry in added.items() if not entry.special and _is_markup(entry.content, template)
        }
        self.ids: dict[str, int] = {
            entry.content: token for token, entry in added.items() if entry.special or token in self._unmarked
        }
        longest_first = sorted(self.ids, key=len, reverse=True)
        self.pattern = "|".join(map(re.escape, longest_first)) or "(?!)"

    def text_ids(self, text: str) -> list[int]:
        """Tokens that spell the text, none of them a control token."""
        ids = self._tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids
        return ids if self._unmarked.isdisjoint(ids) else self._without_added_tokens.encode(text).ids

    def encode_as_text(self, text: str) -> list[tuple[int, Span]]:
        """As `text_ids`, with each token's span, which tokenizers that are written in Python cannot give."""
        encoded = self._tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        if self._unmarked.isdisjoint(encoded.input_ids):
            return list(zip(encoded.input_ids, encoded.offset_mapping, strict=True))
        plain = self._without_added_tokens.encode(text)
        return list(zip(plain.ids, plain.offsets, strict=True))

    @cached_property
    def _without_added_tokens(self) -> tokenizers.Tokenizer:
        """`split_special_tokens` splits only the tokens that are marked special."""
        backend = self._tokenizer.backend_tokenizer
        plain = tokenizers.Tokenizer(backend.model)
        plain.normalizer, plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
        return plain


def _is_markup(token: str, template: str) -> bool:
    return bool(_MARKUP.fullmatch(token)) and (token in template or not _HTML_TAG.fullmatch(token))
