"""Between a language model's tokens and text. It needs the tokenizer and no weights."""

import codecs
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import regex
import torch
from torch import Tensor
from transformers.convert_slow_tokenizer import bytes_to_unicode

from dabexp.checkpoints import Checkpoint
from dabexp.engine.borrowed import remembered
from dabexp.engine.chat import FIXED_DATE, Template, Turns, default_options
from dabexp.engine.weights import context_limit, load_config, load_generation_config, load_tokenizer
from dabexp.errors import require

BROKEN = "\ufffd"  # how part of a character is spelt. To a rule it stands for any character outside ASCII
_BYTES = {letter: byte for byte, letter in bytes_to_unicode().items()}


class Vocabulary:
    def __init__(
        self,
        checkpoint: Checkpoint,
        chat: bool = False,
        system: str | None = None,
        date: str = FIXED_DATE,
        template: Mapping[str, Any] | None = None,
        stops: Sequence[str] = (),
        speaker: str = "user",
        bare: bool = False,
    ) -> None:
        """A text ends before any of `stops`. In a chat, `speaker` wrote the prompt: the assistant's own is continued.

        A `bare` reply is shown without the space that sets it off from its request.
        """
        self.stops, self.speaker, self.replies = tuple(stops), speaker, chat and speaker == "user"
        self.bare, self.whole = bare and self.replies, bare or chat  # a `whole` text is one that should end by itself
        self.checkpoint, self.chat, self.system = checkpoint, chat, system
        self.tokenizer = load_tokenizer(checkpoint)
        self.limit = context_limit(checkpoint)
        require(
            not chat or self.tokenizer.chat_template,
            f"{checkpoint.name} has no chat template, so it cannot chat. Give it plain prompts, or take a chat model.",
        )
        options = {**default_options(self.tokenizer), **(template or {})}
        self.template = Template(self.tokenizer, checkpoint.name, date, options)
        self.stops += self.template.stops if self.replies else ()
        # Tokenizers that drop a text's first space keep it when it follows another token.
        self._lead = self.encode("a")
        self._lead_characters = len(self._decode(self._lead))
        self.spelling = lru_cache(4096)(self._spelling)

    def encode(self, text: str) -> list[int]:
        """Text as text: '<|endoftext|>' in a prompt is thirteen characters."""
        return self.template.controls.text_ids(text)

    def context(self, prompt: str, history: Turns = ()) -> list[int]:
        """What the model reads before it writes."""
        if not self.chat:
            return self.tokenizer(prompt, split_special_tokens=True, verbose=False).input_ids or [self.start_token]
        return self.conversation((*history, (self.speaker, prompt)))

    def conversation(self, turns: Turns, tools: Sequence[Mapping[str, Any]] = ()) -> list[int]:
        """The same for a chat, whose template shows the model any `tools`."""
        system = (("system", self.system),) if self.system and all(turn[0] != "system" for turn in turns) else ()
        return self.template.render((*system, *turns), self.replies, not self.replies, tools).ids

    def spell(self, tokens: Sequence[int]) -> str:
        """The characters that these tokens add to a text."""
        return self._decode([*self._lead, *tokens])[self._lead_characters :]

    def continuation(self, tokens: Sequence[int]) -> str:
        """The text to append to the prompt. A chat model's reply is set off by a space."""
        text = self._uncut(tokens)
        text = text[: min((text.index(stop) for stop in self.stops if stop in text), default=None)]
        text = self.template.without_partial_stop(text)
        return " " + text if self.replies and text[:1].strip() else text

    def shown(self, continuation: str) -> str:
        """As the caller sees it."""
        return continuation.lstrip() if self.bare else continuation

    def has_stopped(self, tokens: Sequence[int]) -> bool:
        return any(stop in self._uncut(tokens) for stop in self.stops)

    def _uncut(self, tokens: Sequence[int]) -> str:
        return self.shown(self.spell(tokens))

    def until_end(self, tokens: list[int]) -> list[int]:
        """Those before the first end-of-text token."""
        return tokens[: min((tokens.index(end) for end in self.end_tokens if end in tokens), default=None)]

    def word(self, word: str) -> list[int]:
        """A word's tokens in the middle of a sentence."""
        return self.encode("a " + word)[len(self._lead) :]

    def piece(self, tokens: Sequence[int], first: bool) -> str:
        """What a token adds to a text, after those that hold the first bytes of a character.

        It ends in BROKEN if a character is still unfinished, and is empty if the bytes begin none.
        """
        if max(tokens) >= len(self.pieces):
            return ""
        text = self.continuation(tokens) if first else self.spell(tokens) if tokens[1:] else self.pieces[tokens[0]]
        if BROKEN not in text:
            return text
        try:
            codecs.getincrementaldecoder("utf-8")().decode(b"".join(map(self._bytes, tokens)))
        except UnicodeDecodeError:
            return ""
        return "" if BROKEN in text.rstrip(BROKEN) or len(tokens) > 3 else text.rstrip(BROKEN) + BROKEN

    def _bytes(self, token: int) -> bytes:
        """SentencePiece names a lone byte, and a byte-level tokenizer has a letter for each."""
        name = self.tokenizer.convert_ids_to_tokens(token)
        if regex.fullmatch("<0x..>", name):
            return bytes.fromhex(name[3:5])
        return bytes(_BYTES.get(letter, 0) for letter in name) if BROKEN in self.pieces[token] else b" "

    def _spelling(self, text: str) -> tuple[int, ...]:
        """The tokens that add just this text. Some tokenizers put a space before any, but not after another token."""
        for tag, token in self.template.call_tags.items():
            if tag in text:
                before, _, after = text.partition(tag)
                return (*self._spelling(before), token, *self._spelling(after))
        for lead in ("", "a", "\n"):
            tokens = self.encode(lead + text)[len(self.encode(lead)) :]
            if self.spell(tokens) == text:
                return tuple(tokens)
        return ()

    @cached_property
    def opening(self) -> list[int]:
        """The tokens that the tokenizer puts before every text."""
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        return encoded.input_ids[: encoded.special_tokens_mask.index(0)]

    @property
    def start_token(self) -> int:
        start = self.tokenizer.bos_token_id
        return self.end_tokens[0] if start is None else start

    @cached_property
    def end_tokens(self) -> list[int]:
        sources = self.tokenizer, load_config(self.checkpoint), load_generation_config(self.checkpoint)
        stated = [getattr(source, "eos_token_id", None) for source in sources]
        ids = [token for entry in stated for token in (entry if isinstance(entry, list) else [entry])]
        return list(dict.fromkeys(token for token in ids if token is not None and token < len(self.tokenizer)))

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's text."""
        return _pieces(self.checkpoint)

    def matching(self, pattern: str, size: int, device: torch.device) -> Tensor:  # -> [size], bool
        """The tokens in whose text `pattern` is found. A model's head may have more ids than have text."""
        found = _matching(self.checkpoint, pattern)[:size]
        return torch.nn.functional.pad(found, (0, size - len(found))).to(device)

    def named_tokens(self, name: str | int) -> list[int]:
        """An entry of `decoding.banned` that is no word: `eos`, `newline`, a token's id, or a mark in any token."""
        if name == "eos":  # and the other control tokens, which are no more text than it is
            return [*self.end_tokens, *self.template.barred_tokens]
        if name == "newline":
            return [token for token, text in enumerate(self.pieces) if "\n" in text and text.isascii()]
        if name in self.template.controls.ids:
            return [self.template.controls.ids[name]]
        tokens = [name] if isinstance(name, int) else self.encode(name)
        require(
            len(tokens) == 1 and 0 <= tokens[0] < len(self.tokenizer),
            f"The banned {name!r} is not one token of {self.checkpoint.name}. "
            "Give eos, newline, an id, a token or a word.",
        )
        if isinstance(name, str) and name.strip() and name not in self.tokenizer.added_tokens_encoder:
            return [token for token, text in enumerate(self.pieces) if name in text]
        return tokens

    def _decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


@remembered(4)
def _pieces(checkpoint: Checkpoint) -> list[str]:
    vocabulary = Vocabulary(checkpoint)
    return [vocabulary.spell([token]) for token in range(len(vocabulary.tokenizer))]


@remembered(32)
def _matching(checkpoint: Checkpoint, pattern: str) -> Tensor:
    search = regex.compile(pattern).search
    return torch.tensor([search(piece) is not None for piece in _pieces(checkpoint)])
