"""Metrics on the words of texts."""

import pytest
import torch
from sacrebleu.metrics import BLEU

from dabexp.metrics.base import Text, compute
from dabexp.metrics.lexical import Distinct, SelfBleu


def test_unspaced_text_has_n_grams():
    values = compute(Distinct(), [Text("", "東京に行く", 0), Text("", "東京に住む", 0)])
    assert (values["distinct_1"][0], values["distinct_2"][0]) == (0.7, 0.75)


def test_self_bleu_is_sacrebleus_and_reads_each_text_once(monkeypatch):
    generator, words = torch.Generator().manual_seed(0), ["a", "b", "the", "book,", "Hi!"]
    texts = [" ".join(words[at] for at in torch.randint(5, (1 + size % 9,), generator=generator)) for size in range(40)]
    bleu = BLEU(effective_order=True)
    expected = [bleu.sentence_score(text, texts[:at] + texts[at + 1 :]).score / 100 for at, text in enumerate(texts)]
    read, tokenise = [], type(bleu.tokenizer).__call__
    monkeypatch.setattr(type(bleu.tokenizer), "__call__", lambda self, text: read.append(text) or tokenise(self, text))
    assert compute(SelfBleu(), [Text("", text, 0) for text in texts])["self_bleu"] == pytest.approx(expected)
    assert len(read) == len(texts)
