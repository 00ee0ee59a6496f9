import pytest
import torch
from tiny import chains_for, engine_for

import dabexp
from dabexp.engine.bans import Bans
from dabexp.methods.common.samplers import greedy
from dabexp.words import holds_word


@pytest.mark.parametrize(("keyword", "banned"), [("book", "' book'"), ("a Book", "book"), ("a.b", "'.'")])
def test_a_banned_keyword_is_refused(cli, small, keyword, banned):
    code, _, err = cli(
        *small, "metrics=none", "task=keywords", f"task.keywords={keyword}", f"decoding.banned=[{banned}]"
    )
    assert code == 1 and "cannot be written under decoding.banned" in err


@pytest.mark.parametrize("word", ["book", "ice cream", "Zürich", "東京"])
def test_a_banned_word_is_not_written_however_it_is_tokenised(models, word):
    vocabulary = engine_for(models.gpt2).vocabulary
    spellings = [vocabulary.encode(f" {cased}") for cased in (word, word.upper())]
    spellings += [[token for letter in f" {word}" for token in vocabulary.encode(letter)]]
    for spelling in spellings:
        wanted = [*spelling, *vocabulary.encode(" .")]

        def insist(position, logits, wanted=wanted):
            logits.values[:, wanted[position]] += 1e4
            return logits.top(1)[1][:, 0]

        free, banning = (engine_for(models.gpt2, length=len(wanted), banned=words) for words in ([], [word]))
        written = [
            engine.texts(engine.decode(chains_for(engine, ["Hi"], 1), insist).tokens)[0] for engine in (free, banning)
        ]
        assert [holds_word("Hi", text, word) for text in written] == [True, False]


@pytest.mark.parametrize("method", ["sample", "dab", "dab_fast", "bolt", "cold"])
def test_each_method_keeps_out_a_banned_word(small, method):
    def holding(*words):
        rows = dabexp.run(
            *small,
            "metrics=none",
            f"method={method}",
            "task.length=16",
            *["method.steps=2"] * (method != "sample"),
            *words,
        ).generations
        return [
            word
            for word in "abcdefghijklmnopqrstuvwxyz"
            if any(holds_word(row.prompt, row.continuation, word) for row in rows.itertuples())
        ]

    assert holding() and not holding(f"decoding.banned=[eos,{','.join('abcdefghijklmnopqrstuvwxyz')}]")


def test_a_method_that_cannot_keep_out_a_word_is_refused(cli, small):
    assert "cannot keep out" in cli(*small, "metrics=none", "method=mucola", "decoding.banned=[a]")[2]


def recited(models, monkeypatch, pieces, banned, prompt="Hi", length=None, chat=False):
    """What is written by a model that wants to write these pieces, and else full stops."""
    vocabulary = engine_for(models.gpt2).vocabulary
    script = [token for piece in pieces for token in vocabulary.encode(piece)]

    def predict(tree, prefixes, centred):
        logits = torch.zeros(len(prefixes), len(vocabulary.tokenizer))
        logits[:, vocabulary.encode(".")] = 5
        for row, prefix in zip(logits, prefixes, strict=True):
            if prefix.tokens() == script[: prefix.depth] and prefix.depth < len(script):
                row[script[prefix.depth]] = 15
        return logits

    engine = engine_for(models.gpt2, chat=chat, length=length or len(script), banned=banned, repetition_penalty=1.0)
    assert engine.cached
    monkeypatch.setattr("dabexp.engine.prefix_tree.PrefixTree.predict", predict)
    return engine.texts(engine.decode(chains_for(engine, [prompt], 1), greedy).tokens)[0]


@pytest.mark.parametrize(
    ("prompt", "pieces", "banned", "is_written"),
    [
        ("Hi", [" book", "let", "."], ["book"], True),
        ("Hi", [" b", "o", "o", "k", "let", "."], ["book"], True),
        ("Hi", [" hand", "b", "ook", "."], ["book"], True),
        ("A book", [".", " a"], ["book"], True),
        ("A hand", ["book", "."], ["book"], True),
        ("Hi", [" book", "."], ["book"], False),
        ("Hi", [" book", "'s"], ["book"], False),
        ("Hi", [" book", "s", "."], ["book", "books"], False),
        ("No, it isn", ["'t", "."], ["isn't"], False),
        ("I like ice", [" cream", "."], ["ice cream"], False),
    ],
)
def test_a_ban_spares_longer_words_and_sees_across_the_join(models, monkeypatch, prompt, pieces, banned, is_written):
    text = recited(models, monkeypatch, pieces, banned, prompt)
    bans = Bans(engine_for(models.gpt2).vocabulary, banned)
    assert (text == "".join(pieces)) == is_written and not bans.broken_by(prompt, text)
    assert bans.broken_by(prompt, "".join(pieces)) == (not is_written and "'s" not in pieces)


def test_a_longer_word_is_not_begun_where_the_limit_would_cut_it(models, monkeypatch):
    length = len(engine_for(models.gpt2).vocabulary.encode(" book"))
    assert "book" not in recited(models, monkeypatch, [" book", "let"], ["book"], length=length)


def test_a_reply_is_not_joined_to_its_request(models, monkeypatch):
    assert "book" not in recited(models, monkeypatch, ["book", "."], ["book"], "A hand", chat=True)
