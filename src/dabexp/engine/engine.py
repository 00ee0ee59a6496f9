"""What a method is given: a language model, decoding rules, and a meter."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import cast

import torch
from torch import Tensor

from dabexp.checkpoints import Served
from dabexp.console import warn
from dabexp.engine.bans import LEAST_CHANCE_TO_RUN_ON, LOOK_AHEAD_TOP_K, Bans, running_on
from dabexp.engine.chains import Chain, Chains, Drafts, left_padded, stream_key
from dabexp.engine.chat import Turns
from dabexp.engine.cost import Cost, Metered
from dabexp.engine.decoders import Decoder, EmbeddingDecoder, Rereader, Steer
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.logits import Decoding, NextLogits, Sentences, penalise_
from dabexp.engine.prefix_tree import PrefixTree
from dabexp.engine.prefixes import Backend, Prefix, PrefixDecoder
from dabexp.engine.probes import can_cache
from dabexp.engine.static import StaticCache, StaticDecoder, fits_graph, fits_static_cache
from dabexp.engine.thoughts import with_thoughts
from dabexp.engine.vocabulary import Vocabulary

Choose = Callable[[int, NextLogits], Tensor]  # position, logits -> one token for each chain
_LOOK_EVERY = 16  # tokens between two looks for finished rows, where a look makes the host wait


class Engine:
    def __init__(
        self,
        lm: LanguageModel,
        vocabulary: Vocabulary,
        decoding: Decoding,
        cache: str = "auto",
        banned_words: Sequence[str] = (),
    ) -> None:
        """`banned_words` are kept out with those of `decoding`, for a method that does not keep them out itself."""
        self.lm, self.vocabulary, self.decoding = lm, vocabulary, decoding
        self.server = lm.checkpoint.server if isinstance(lm.checkpoint, Served) else None
        wanted = not self.server and (cache in ("static", "graph") or (cache == "auto" and lm.device.type == "cuda"))
        self.static = wanted and fits_static_cache(lm) and self.cached
        self.graph = self.static and cache == "graph" and fits_graph(lm)
        if wanted and cache != "auto" and not (self.graph if cache == "graph" else self.static):
            instead = "static" if self.static else "tree"
            warn(f"cache={cache} does not serve {lm.checkpoint.name}. It runs as under cache={instead}.")
        self.device, self.length, self.vocabulary_size = lm.device, decoding.length, lm.vocabulary_size
        # Whether a text that is cut off at its length has failed.
        self.must_end = decoding.stop == "sentence" or (decoding.stop == "eos" and vocabulary.whole)
        self.cost = Cost()
        self.on_progress: Callable[[float], None] = lambda fraction: None
        self.shared_backend: Backend | None = None  # if set, `predict` shares its cache and passes with other engines
        self._stops = set(vocabulary.end_tokens if decoding.stop != "length" else [])
        self.sentences = Sentences(vocabulary, lm.vocabulary_size, lm.device) if decoding.stop == "sentence" else None
        self.bans = Bans(vocabulary, decoding.banned, banned_words)
        padding = set(range(len(vocabulary.tokenizer), lm.vocabulary_size))  # rows of the head that have no text
        controls = vocabulary.template.barred_tokens - set(vocabulary.end_tokens) if vocabulary.chat else set()
        banned, self._padding = self.bans.tokens | padding | controls, self._ids(padding)
        self._always = self._ids(padding | controls | (self.bans.word_tokens - self._stops))
        self._stop_ids = self._ids(self._stops)
        self._banned_first, self._banned_later = (self._ids(banned | self._stops), self._ids(banned - self._stops))
        self._contexts: dict[tuple[int, ...], tuple[int, ...]] = {}  # of this batch, by their prompts' tokens
        self._start_caches()

    def _start_caches(self) -> None:
        engine = weakref.proxy(self)  # a cycle would keep a finished call's cache in memory until the next collection
        self._tree = PrefixTree(self.lm, lambda tokens: engine._computed(tokens), self.graph)
        self._static_cache = StaticCache(self._tree, self.length, self.graph)
        self._roots: dict[tuple[int, ...], Prefix] = {}

    @cached_property
    def cached(self) -> bool:
        """False for the few families that must reread their text, and that cannot read embeddings."""
        if self.server:
            return False
        if not (fits := can_cache(self.lm)):
            warn(
                f"{self.lm.checkpoint.name} cannot use the cache, so it rereads its text for each token. That is slow."
            )
        return fits

    def chains(
        self,
        prompt: str,
        samples: int,
        *identity: object,
        read: str | None = None,
        history: Turns = (),
        keywords: tuple[str, ...] = (),
        preamble: str = "",
    ) -> list[Chain]:
        """One prompt's chains. `identity` keys their noise; `read` is shown to the model in the prompt's place."""
        tokens, unit = tuple(self.vocabulary.encode(prompt)), stream_key(*identity)
        context = tuple(self.vocabulary.context(preamble + (prompt if read is None else read), history))
        first = Chain(prompt, tokens, context, unit, 0, history, 0, self.vocabulary, keywords, preamble)
        return [replace(first, key=stream_key(unit, sample)) for sample in range(samples)]

    def rereading(self, chains: Chains, read: Callable[[Chain], str]) -> Chains:
        """The same chains, for which the model reads other text in the prompt's place."""
        texts = [(chain.preamble + read(chain), chain.history) for chain in chains]
        contexts = {text: tuple(self.vocabulary.context(*text)) for text in set(texts)}
        changed = [
            replace(chain, context=contexts[text] + chain.thought) for chain, text in zip(chains, texts, strict=True)
        ]
        self._charge_contexts(changed)
        return Chains(changed, self.device)

    def batch(self, chains: Sequence[Chain]) -> Chains:
        """Starts a batch, and frees the cache of the one before."""
        if self.server:
            self.server.require_same_model()
        self._start_caches()
        self._charge_contexts(chains)
        chains = with_thoughts(chains, self.vocabulary, self.length, self.prefix, self.predict)
        self._contexts = {chain.prompt_tokens: chain.context for chain in reversed(chains)}
        return Chains(chains, self.device)

    def _charge_contexts(self, chains: Sequence[Chain]) -> None:
        contexts = {(chain.unit, chain.context) for chain in chains}
        self.cost.charge(self.lm.weights, sum(len(context) for _, context in contexts))

    @contextmanager
    def shifted(self, layer: int, vector: Tensor) -> Iterator[None]:  # vector: [width]
        """Within it, `vector` is added to what that layer puts out. Its states go to a cache of their own."""
        outside = self._tree, self._static_cache, self._roots
        self._start_caches()
        try:
            with self.lm.shifted(layer, vector):
                yield
        finally:
            self._tree, self._static_cache, self._roots = outside

    def steps(self, count: int) -> Iterator[int]:
        """range(count), which also moves the progress bar."""
        for step in range(count):
            self.on_progress(step / count)
            yield step

    # Cached decoding without gradients.

    def prefix(self, context: tuple[int, ...]) -> Prefix:
        """The root of all that is written after this context. It serves until the next batch."""
        return self._roots.setdefault(context, Prefix(context))

    def predict(self, prefixes: Sequence[Prefix]) -> Tensor:  # -> [rows, vocabulary], fp32
        """The next token's logits, before any rule. They are -inf where a back end gives only the likeliest tokens."""
        lines = [prefix.since(lambda node: node.charged) or [prefix] for prefix in prefixes if prefix.parent]
        for node in (node for line in lines for node in line):
            node.charged = True
        self.cost.charge(self.lm.weights, sum(map(len, lines)))
        return self._backend.predict(prefixes, self.decoding.centred)

    @property
    def _backend(self) -> Backend:
        if self.shared_backend:
            return self.shared_backend
        if self.server:
            return cast(Backend, self.lm)
        return self._tree if self.cached else Rereader(self.lm, self._computed)

    @torch.no_grad()
    def decode(
        self, chains: Chains, choose: Choose, steer: Steer | None = None, penalised: bool = True, banned: bool = True
    ) -> Drafts:
        """Writes `length` tokens, by default under the repetition penalty and the bans. Words are always banned.

        A row that has ended leaves the decoder, and once all have, `choose` is not asked again.
        """
        decoder, seen = self.decoder(chains, steer), self.prompt_tokens(chains)
        live = places = torch.arange(len(chains), device=self.device)  # the decoder's chains, and each chain's row
        total, count = torch.zeros(2, len(chains), device=self.device)
        writing = torch.ones_like(live, dtype=torch.bool)
        written: list[Tensor] = []
        for position in range(self.length):
            logits, row = decoder.logits()
            log_probabilities = logits.log_softmax(-1)
            ruled = self.ruled(logits, row, seen, position, penalised, banned)
            row = row[places]
            tokens = choose(position, replace(ruled, row=row))
            written.append(torch.where(writing, tokens, written[-1]) if written else tokens)
            total += torch.where(writing, log_probabilities[row, tokens], 0)
            count += writing
            if position + 1 == self.length:
                break
            if self._stops:
                writing &= ~self.ends(tokens)
            if self._stops and self.may_look(position):
                kept = writing[live].nonzero()[:, 0]
                if not len(kept):
                    break
                if len(kept) < len(live):
                    decoder.select(kept)
                    live, seen, places = live[kept], seen[kept], (writing.cumsum(0) - 1).clamp_min(0)
            decoder.advance(tokens[live])
            seen = torch.cat([seen, tokens[live, None]], dim=1)
        written += written[-1:] * (self.length - len(written))
        return Drafts(chains, torch.stack(written, dim=1), total / count)

    def by_position(self, drafts: Drafts, values: Sequence[Tensor]) -> Tensor:  # [rows, k] each -> [rows, length, k]
        """Stacks what a `choose` collected. Past its end a row was shown another's logits, so it repeats its last."""
        stacked = torch.stack(list(values), dim=1)
        if not self._stops:
            return stacked
        last = (self.ends(drafts.tokens).cumsum(1) == 0).sum(1, keepdim=True)
        positions = torch.arange(self.length, device=self.device).minimum(last)
        return stacked.gather(1, positions[..., None].expand(-1, -1, stacked.shape[2]))

    def decoder(self, chains: Chains, steer: Steer | None = None) -> Decoder:
        return Metered(self._decoder(chains, steer), self.cost, self.lm.weights)

    def _decoder(self, chains: Chains, steer: Steer | None) -> Decoder:
        tree, centred, roots = self._tree_for(chains), self.decoding.centred, [self.prefix(c.context) for c in chains]
        if self.static:
            return StaticDecoder(self._static_cache, chains, centred, steer, self._computed)
        tree.reserve(len(chains) * self.length)
        if steer:
            return PrefixDecoder(lambda prefixes: self.logits(steer(tree.read(prefixes))), roots)
        return PrefixDecoder(partial(self._backend.predict, centred=centred), roots)

    # Decoding and whole passes on embeddings, with or without gradients.

    def embedding_decoder(self, chains: Chains) -> EmbeddingDecoder:
        return EmbeddingDecoder(self._tree_for(chains), chains, self.count)

    def read(self, chains: Chains, embeddings: Tensor) -> Tensor:  # [rows, n, width] -> the same
        """The final states that predict each of the n positions."""
        decoder = self.embedding_decoder(chains)
        later = [decoder.feed(embeddings[:, :-1])] if embeddings.shape[1] > 1 else []
        return torch.cat([decoder.first[:, None], *later], dim=1)

    def logits(self, hidden: Tensor) -> Tensor:  # [..., width] -> [..., vocabulary]
        return self.lm.logits(hidden, self.decoding.centred)

    # The rules, for methods that run a loop of their own.

    def ruled(
        self, logits: Tensor, row: Tensor, seen: Tensor, position: int, penalised: bool = True, banned: bool = True
    ) -> NextLogits:
        """All the rules, in place, on what `Decoder.logits` gave. `seen` [rows, any] is each row's prompt and text."""
        seen = seen[owners(logits, row)]
        if penalised:
            penalise_(logits, seen, self.decoding.repetition_penalty)
        norms = logits.norm(dim=-1)
        logits = self.ban_(logits, position) if banned else logits.index_fill_(-1, self._always, -torch.inf)
        return NextLogits(self.follow_text_(logits, seen, position), norms, row)

    def follow_text_(self, logits: Tensor, seen: Tensor, position: int) -> Tensor:  # [rows, vocabulary], [rows, any]
        """In place: the rules that depend on what is written. No banned word is finished, and a sentence's end ends."""
        if self.bans.words:
            self._ban_words_(logits, seen, position)
        if self.sentences:
            logits.index_fill_(-1, self._stop_ids, -torch.inf)
        if self.sentences and position:
            over = self.sentences.are_over(seen, logits.argmax(-1))
            logits.masked_fill_(over[:, None], -torch.inf)
            logits[:, self.vocabulary.end_tokens[0]].masked_fill_(over, 0)
        if self.vocabulary.stops and self._stops and position:
            over = self._stopped(seen[:, -position:])
            certain = logits[over].logsumexp(-1)  # so that the end costs a search nothing
            logits[over] = -torch.inf
            logits[over, self.vocabulary.end_tokens[0]] = certain
        return logits

    def _ban_words_(self, logits: Tensor, seen: Tensor, position: int) -> None:
        """A token that spells a banned word may also begin a longer one, as "cat" begins "catfish".

        If the model would go on so, the token keeps the probability of the longer word, and the next must continue it.
        """
        likeliest_ids = logits.topk(min(LOOK_AHEAD_TOP_K, logits.shape[1])).indices  # [rows, k]
        banned: list[tuple[int, int]] = []  # each a row, and a token
        doubtful: list[tuple[int, int, tuple[int, ...], list[int]]] = []  # the same, with the row's prompt and text
        # Both tensors are read at once, as each read makes the host wait for the device.
        for row, ids in enumerate(torch.cat([seen, likeliest_ids], dim=1).tolist()):
            tokens, likeliest = [token for token in ids[: seen.shape[1]] if token >= 0], ids[seen.shape[1] :]
            prompt, text = tuple(tokens[: len(tokens) - position]), tokens[len(tokens) - position :]
            outlook = self.bans.outlook(prompt, text)
            if outlook.must_run_on:
                logits[row].masked_fill_(~self._runs_on, -torch.inf)
            banned += [(row, token) for token in (*outlook.closing, *outlook.unclosed) if token < logits.shape[1]]
            if position + 1 < self.length and prompt in self._contexts:
                doubtful += [(row, token, prompt, text) for token in set(outlook.unclosed).intersection(likeliest)]
        unbanned = [logits[row, token].clone() for row, token, _, _ in doubtful]
        if banned:
            logits.index_put_(tuple(seen.new_tensor(banned).T), logits.new_full((), -torch.inf))
        chances = self._chances_to_run_on([(prompt, [*text, token]) for _, token, prompt, text in doubtful])
        for (row, token, _, _), logit, chance in zip(doubtful, unbanned, chances, strict=True):
            if chance > LEAST_CHANCE_TO_RUN_ON:
                logits[row, token] = logit + math.log(chance)

    def _chances_to_run_on(self, texts: Sequence[tuple[tuple[int, ...], list[int]]]) -> list[float]:
        """For each prompt and text that ends in a banned word: the probability that the next token makes it another."""
        if not texts:
            return []
        prefixes = [reduce(Prefix.then, text, self.prefix(self._contexts[prompt])) for prompt, text in texts]
        probabilities = self.predict(prefixes).softmax(-1) * self._runs_on  # [texts, vocabulary]
        for row, (prompt, text) in zip(probabilities, texts, strict=True):
            outlook = self.bans.outlook(prompt, text)
            row[[*outlook.closing, *outlook.unclosed]] = 0  # the longer word may be banned too
        return probabilities.sum(-1).tolist()

    @cached_property
    def _runs_on(self) -> Tensor:  # [vocabulary], bool
        return running_on(self.vocabulary, self.vocabulary_size, self.device)

    def may_look(self, position: int) -> bool:
        """Whether to look for finished rows now. On a GPU each look makes the host wait, so they are rare."""
        return not self.static or position % _LOOK_EVERY == _LOOK_EVERY - 1

    def finished(self, tokens: Tensor) -> Tensor:  # [rows, length] -> [rows], bool
        """Whether each text ended by itself. A sentence may end on the last token that it has room for."""
        ended = self.ends(tokens).any(1)
        ended = ended | self._stopped(tokens) if self.vocabulary.stops else ended
        return ended | self.sentences.closes(tokens[:, -2:][:, 0], tokens[:, -1]) if self.sentences else ended

    def _stopped(self, tokens: Tensor) -> Tensor:  # [rows, any] -> [rows], bool
        return torch.tensor(list(map(self.vocabulary.has_stopped, self.written(tokens))), device=self.device)

    def prompt_tokens(self, chains: Chains) -> Tensor:  # [rows, longest], padded with -1
        return left_padded([chain.prompt_tokens for chain in chains], -1, self.device).long()

    def penalise_(self, logits: Tensor, row: Tensor, seen: Tensor) -> Tensor:
        """In place, on what `Decoder.logits` gave. `seen` [rows, any] is each row's prompt and text so far."""
        return penalise_(logits, seen[owners(logits, row)], self.decoding.repetition_penalty)

    def ends(self, tokens: Tensor) -> Tensor:  # [...] -> the same, bool
        """Whether each token stops its text."""
        return (tokens[..., None] == self._stop_ids).any(-1)

    def ban_(self, logits: Tensor, position: int) -> Tensor:
        """In place. A text may not end before its first token."""
        return logits.index_fill_(-1, self._banned_later if position else self._banned_first, -torch.inf)

    def real_(self, scores: Tensor) -> Tensor:  # [..., vocabulary]
        """In place: hides the ids that have no text."""
        return scores.index_fill_(-1, self._padding, -torch.inf)

    def written(self, tokens: Tensor) -> list[list[int]]:
        """Each row up to its end-of-text token."""
        return [self.vocabulary.until_end(row) for row in tokens.tolist()]

    def texts(self, tokens: Tensor) -> list[str]:
        return [self.vocabulary.continuation(row) for row in self.written(tokens)]

    def count(self, tokens: int, backward: bool = False) -> None:
        """Tokens that went through the model in some other way than a decoder's."""
        self._computed(tokens)
        self.cost.lm_backward_tokens += tokens * backward
        self.cost.charge(self.lm.weights, tokens, 1 + backward)

    def _computed(self, tokens: int) -> None:
        self.cost.lm_tokens += tokens

    def _tree_for(self, chains: Chains) -> PrefixTree:
        self._tree.add([chain.context for chain in chains])
        return self._tree

    def _ids(self, tokens: set[int]) -> Tensor:
        known = sorted(token for token in tokens if token < self.lm.vocabulary_size)
        return torch.tensor(known, dtype=torch.long, device=self.device)


def owners(logits: Tensor, row: Tensor) -> Tensor:  # -> [distinct]
    """For each distinct prefix, one of the rows that has it."""
    return row.new_empty(len(logits)).scatter_(0, row, torch.arange(len(row), device=row.device))
