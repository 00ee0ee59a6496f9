"""Between a language model's tokens and text. It needs the tokenizer and no weights."""

import contextlib
from collections.abc import Sequence
from functools import cached_property

import jinja2
import transformers

from dabexp.checkpoints import Checkpoint
from dabexp.engine.loading import context_limit, load_config, load_tokenizer
from dabexp.errors import UserError, require


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint, chat: bool = False, system: str | None = None) -> None:
        self.checkpoint, self.chat, self.system = checkpoint, chat, system
        self.tokenizer = load_tokenizer(checkpoint)
        self.limit = context_limit(checkpoint)
        require(
            not chat or self.tokenizer.chat_template,
            f"{checkpoint.name} has no chat template. Set model.chat=false, or take a chat model.",
        )
        # Tokenizers that drop a text's first space keep it when it follows another token.
        self._lead = self.encode("a")
        self._lead_characters = len(self._decode(self._lead))

    def encode(self, text: str) -> list[int]:
        """Text as text: '<|endoftext|>' in a prompt is thirteen characters."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids

    def context(self, prompt: str) -> list[int]:
        """What the model reads before it writes."""
        if not self.chat:
            return self.tokenizer(prompt, split_special_tokens=True, verbose=False).input_ids or [self.start_token]
        turns = [{"role": "system", "content": self.system}] if self.system else []
        turns.append({"role": "user", "content": prompt})
        try:
            text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        except jinja2.TemplateError as error:
            raise UserError(f"The chat template of {self.checkpoint.name} refuses the prompt: {error}") from None
        return self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids

    def spell(self, tokens: Sequence[int]) -> str:
        """The characters that these tokens add to a text."""
        return self._decode([*self._lead, *tokens])[self._lead_characters :]

    def continuation(self, tokens: Sequence[int]) -> str:
        """The text to append to the prompt. A chat model's reply is set off by a space."""
        text = self.spell(tokens)
        return " " + text if self.chat and text[:1].strip() else text

    def word(self, word: str) -> list[int]:
        """A word's tokens in the middle of a sentence."""
        return self.encode("a " + word)[len(self._lead) :]

    @property
    def start_token(self) -> int:
        start = self.tokenizer.bos_token_id
        return self.end_tokens[0] if start is None else start

    @cached_property
    def end_tokens(self) -> list[int]:
        stated = [self.tokenizer.eos_token_id, getattr(load_config(self.checkpoint), "eos_token_id", None)]
        with contextlib.suppress(OSError):  # the file is optional; chat models name their end of turn in it
            stated.append(
                transformers.GenerationConfig.from_pretrained(
                    self.checkpoint.source, revision=self.checkpoint.loader_arguments["revision"]
                ).eos_token_id
            )
        ids = [token for entry in stated for token in (entry if isinstance(entry, list) else [entry])]
        return list(dict.fromkeys(token for token in ids if token is not None and token < len(self.tokenizer)))

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's text."""
        return [self.spell([token]) for token in range(len(self.tokenizer))]

    def named_tokens(self, name: str | int) -> list[int]:
        """An entry of `decoding.banned`: `eos`, `newline`, a token's id, or its text."""
        if name == "eos":  # and the other control tokens, which are no more text than it is
            controls = [token for token, added in self.tokenizer.added_tokens_decoder.items() if added.special]
            return [*self.end_tokens, *controls]
        if name == "newline":
            return [token for token, text in enumerate(self.pieces) if "\n" in text and text.isascii()]
        tokens = [name] if isinstance(name, int) else self.encode(name)
        require(
            len(tokens) == 1 and 0 <= tokens[0] < len(self.tokenizer),
            f"decoding.banned: {name!r} is not one token of {self.checkpoint.name}. "
            "Give eos, newline, an id or a token.",
        )
        return tokens

    def _decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
