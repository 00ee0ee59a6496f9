import shutil
from dataclasses import dataclass

import pytest
import torch
import transformers
from tiny import chains_for, classifier_for, engine_for, reference_classifier

from dabexp import UserError
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.constraints import Candidates, cache
from dabexp.constraints.base import Combination, Ready
from dabexp.constraints.keywords import Keywords, unigram_loss
from dabexp.constraints.token_alignment import TableBridge, TextBridge
from dabexp.engine import Cost, Drafts
from dabexp.engine.weights import context_limit
from dabexp.methods.common.bias import decode_with_bias
from dabexp.words import holds_substring, holds_word


def drafts_of(engine, texts, prompt="The book"):
    """Padded with full stops to one length."""
    rows = [engine.vocabulary.encode(text) for text in texts]
    rows = [row + engine.vocabulary.encode(".") * (max(map(len, rows)) - len(row)) for row in rows]
    return Drafts(chains_for(engine, [prompt], len(texts)), torch.tensor(rows))


def keywords_for(engine, words, require="any", **settings):
    return Keywords(words=words, require=require, **settings).build(engine, ())


def weighted(parts):
    """Of constraints that are built already."""
    return Combination.of([Ready("part", weight, part) for weight, part in parts]).build(None, ())


def reference_logits(name, text):
    return reference_classifier(name)(
        **transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    ).logits[0]


def test_the_gradient_equals_autograds_through_a_one_hot_input(models):
    engine = engine_for(models.gpt2)
    constraint, model = classifier_for(engine, models.roberta), reference_classifier(models.roberta)
    assert isinstance(constraint.bridge, TableBridge)
    drafts, candidates = decode_with_bias(engine, chains_for(engine, samples=1), None, [], top_k=12)
    gradient, scores = constraint.gradient(drafts, candidates, 0), constraint.score(drafts)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.roberta)

    def translated(ids):
        return tokenizer.convert_tokens_to_ids(engine.vocabulary.tokenizer.convert_ids_to_tokens(list(ids)))

    for row, chain in enumerate(drafts.chains):
        ids = [tokenizer.bos_token_id, *translated([*chain.context, *drafts.tokens[row]]), tokenizer.eos_token_id]
        one_hot = torch.nn.functional.one_hot(torch.tensor(ids), len(tokenizer)).float().requires_grad_()
        logits = model(inputs_embeds=(one_hot @ model.get_input_embeddings().weight)[None]).logits[0]
        (logits[1] - logits[0]).backward()
        columns = torch.tensor([translated(position) for position in candidates.ids[row]])
        torch.testing.assert_close(gradient[row], one_hot.grad[-9:-1].gather(1, columns), atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(scores[row], (logits[1] - logits[0]).detach(), atol=1e-4, rtol=1e-4)
    assert engine.cost.constraint_passes == len(drafts.chains)  # the score came with the gradient


def test_the_text_bridge_scores_exactly_and_gathers_gradients_by_overlap(models):
    engine = engine_for(models.gpt2)
    constraint, model = classifier_for(engine, models.bert), reference_classifier(models.bert)
    assert isinstance(constraint.bridge, TextBridge)
    spelling = [engine.vocabulary.encode(piece)[0] for piece in (" mass", "i", "v", "e", " bad")]
    drafts = Drafts(chains_for(engine, ["The book"], 1), torch.tensor([spelling]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.bert)
    ids = tokenizer("The book massive bad", return_tensors="pt").input_ids  # [CLS] the book massive b ##a ##d [SEP]
    embeddings = model.get_input_embeddings()(ids).requires_grad_()
    logits = model(inputs_embeds=embeddings).logits[0]
    (logits[1] - logits[0]).backward()
    expected = torch.stack([*[embeddings.grad[0, 3]] * 4, embeddings.grad[0, 4:7].sum(0)])
    torch.testing.assert_close(constraint.embedding_gradient(drafts)[0], expected, atol=1e-4, rtol=1e-3)
    assert constraint.score(drafts).item() == pytest.approx((logits[1] - logits[0]).item(), abs=1e-4)
    torch.testing.assert_close(constraint.table[spelling[-1]], embeddings[0, 4:7].mean(0).detach())


@pytest.mark.parametrize(
    ("name", "settings", "text", "expected"),
    [
        ("reward", {"label": None}, "The book is a star", lambda z: z[0]),
        ("multi_label", {"label": "odd"}, "The book is a star", lambda z: z[1]),
        ("multi_label", {"label": "RUDE", "avoid": True}, "The book is a star", lambda z: -z[0]),
        ("multi_label", {"label": "2", "output": "margin"}, "The book is a star", lambda z: z[2] - z[:2].logsumexp(0)),
        ("roberta", {"label": "negative", "input": "continuation"}, "is a star", lambda z: z[0] - z[1]),
    ],
)
def test_each_kind_of_head_is_read_as_documented(models, name, settings, text, expected):
    engine, name = engine_for(models.gpt2), getattr(models, name)
    constraint, drafts = classifier_for(engine, name, **settings), drafts_of(engine, [" is a star", " is"])
    assert constraint.embedding_gradient(drafts).abs().sum(-1).min() > 0
    assert constraint.score(drafts)[0].item() == pytest.approx(expected(reference_logits(name, text)).item(), abs=1e-4)


def test_a_reward_model_reads_a_chat_in_its_own_template(models):
    engine = engine_for(models.gpt2, chat=True)
    constraint = classifier_for(engine, models.reward, label=None, chat=True)
    expected = reference_logits(models.reward, "[user] Hi\n[assistant] a good book\n")[0].item()
    drafts = drafts_of(engine, ["a good book"], "Hi")
    assert constraint.embedding_gradient(drafts).abs().sum(-1).min() > 0
    assert constraint.score(drafts).item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "continuation", "keyword", "word", "substring"),
    [
        ("It is", " a massive star", "mass", False, True),
        ("The mass", " is large", "mass", False, True),
        ("The bio", "mass is large", "mass", False, True),
        ("It is", " MASS.", "mass", True, False),
        ("I like", " C++, really", "C++", True, True),
        ("I like", " C", "C++", False, False),
        ("I like", " ice  cream", "ice cream", True, False),
        ("I like", " nice cream", "ice cream", False, True),
        ("I like", " Zu\u0308rich", "Zürich", True, False),
        ("", "subpoena", "subpoena", True, True),
    ],
)
def test_what_counts_as_a_hit(prompt, continuation, keyword, word, substring):
    assert holds_word(prompt, continuation, keyword) == word
    assert holds_substring(prompt, continuation, keyword) == substring


def test_the_keyword_gradient_equals_autograds_over_the_whole_vocabulary(models):
    engine = engine_for(models.gpt2)
    constraint, drafts = (keywords_for(engine, ["book", "mass"], divisor=20), drafts_of(engine, [" a a a"] * 3))
    scores = (
        torch.randn(3, 3, engine.lm.vocabulary_size, generator=torch.Generator().manual_seed(0)).mul(5).requires_grad_()
    )
    ids = torch.cat([scores.topk(6).indices, torch.tensor(constraint.anchors).expand(3, 3, 2)], -1)
    (-unigram_loss(scores.log_softmax(-1)[..., constraint.anchors], drafts.chains, 4).sum() / 20).backward()
    found = constraint.gradient(drafts, Candidates(ids, scores.detach().log_softmax(-1).gather(-1, ids)), 4)
    torch.testing.assert_close(found, scores.grad.gather(-1, ids))


def test_a_phrase_is_proposed_whole_and_a_won_keyword_is_kept(models):
    engine = engine_for(models.gpt2)
    constraint = keywords_for(engine, ["ice cream", "book"], require="all")
    phrase, (book,) = constraint.spellings
    drafts, bias = drafts_of(engine, [" book" + " a" * 7]), torch.full((1, 8), 9)
    bias[0, 2] = phrase[0]
    assert len(phrase) > 1
    assert constraint.arrange(drafts, bias)[0].tolist() == [book, 9, *phrase, *[9] * (6 - len(phrase))]


@pytest.mark.parametrize(("require", "expected"), [("any", [False, True, True]), ("all", [False, False, True])])
def test_any_and_all(models, require, expected):
    engine = engine_for(models.gpt2)
    constraint = keywords_for(engine, ["star", "mass"], require)
    drafts = drafts_of(engine, [" a movie", " a star", " star of mass"])
    assert constraint.satisfied(drafts).tolist() == expected
    assert constraint.score(drafts).tolist() == [0, 0.5, 1]


def test_in_a_combination_hard_parts_outrank_and_all_parts_must_hold_to_stop(models):
    engine = engine_for(models.gpt2)
    drafts, keywords = drafts_of(engine, [" a star", " a movie"]), keywords_for(engine, ["star"])
    for label in ("positive", "negative"):  # one of them prefers the text with no keyword
        scores = weighted([(1000, classifier_for(engine, models.roberta, label=label)), (1, keywords)]).score(drafts)
        assert scores[0] > scores[1]
    for threshold, expected in ((-99, [True, False]), (99, [False, False])):
        parts = [(1, classifier_for(engine, models.roberta, threshold=threshold)), (1, keywords)]
        assert weighted(parts).satisfied(drafts).tolist() == expected


def test_a_combinations_gradient_is_the_weighted_mean_on_a_common_scale(models):
    engine = engine_for(models.gpt2)
    first, second = classifier_for(engine, models.roberta), classifier_for(engine, models.bert)
    drafts, candidates = decode_with_bias(engine, chains_for(engine, ["Hi"], 1), None, [], top_k=12)
    one, two = (part.gradient(drafts, candidates, 0) for part in (first, second))
    found = weighted([(3, first), (1, second)]).gradient(drafts, candidates, 0)
    torch.testing.assert_close(found, 0.75 * one / one.std() + 0.25 * two / two.std())


def test_a_classifier_reads_what_its_positions_allow_whatever_its_tokenizer_says(models, tmp_path):
    folder = shutil.copytree(models.roberta, tmp_path / "roberta")
    for stated in (20, 10**6):
        transformers.AutoTokenizer.from_pretrained(folder, model_max_length=stated).save_pretrained(folder)
        assert context_limit(locate(str(folder))) == 96
    model, ids = reference_classifier(models.roberta), torch.full((1, 97), 9)
    model(ids[:, :96])
    with pytest.raises((IndexError, RuntimeError)):
        model(ids)


def test_the_text_bridge_spells_each_token_a_few_times_and_finds_every_end(models, monkeypatch):
    engine = engine_for(models.gpt2)
    vocabulary, bridge = engine.vocabulary, classifier_for(engine, models.bert).bridge
    tokens = vocabulary.encode(" Zürich 東京 a book" * 20)
    expected = [len(vocabulary.continuation(tokens[: at + 1])) for at in range(len(tokens))]
    spelt, spell = [], vocabulary.spell
    monkeypatch.setattr(vocabulary, "spell", lambda own: spelt.extend(own) or spell(own))
    assert bridge._ends(tokens) == expected and len(spelt) < 3 * len(tokens)


def leaning_of(models, label="positive", lm=None, **settings):
    engine = engine_for(lm or models.gpt2)
    return c.classifier(models.roberta, label, **settings).build(engine, ()).leaning, engine


def test_a_leaning_is_made_once_costs_nothing_and_outlives_its_process(models, forbid, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path)
    cache._kept.clear()
    first, engine = leaning_of(models)
    assert engine.cost == Cost() and leaning_of(models, threshold=1.0, weight=2)[0] is first
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    cache._kept.clear()
    assert leaning_of(models)[0].equal(first)  # a damaged file is made again
    others = [leaning_of(models, "negative"), leaning_of(models, avoid=True), leaning_of(models, input="continuation")]
    assert not any(other.equal(first) for other, _ in others) and len(list(tmp_path.iterdir())) == 4
    cache._kept.clear()
    forbid("dabexp.engine.classifier.Classifier.logits")
    assert leaning_of(models)[0].equal(first)


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path / "file")
    assert cache.on_disk("key", lambda: torch.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: c.classifier("x", treshold=1), "no setting treshold. Did you mean threshold"),
        (lambda: c.classifier("x", threshold="high"), "threshold='high' must be float or None"),
        (lambda: c.classifier("x", avoid="no"), "avoid='no' must be bool"),
        (lambda: c.keywords(["a"], require=True), "require=True must be 'any' or 'all'"),
        (lambda: c.keywords(["a"], weight=True), "weight=True must be float"),
        (lambda: c.described(["a"]), r"description=\['a'\] must be str"),
        (lambda: c.function(3), "score=3 must be Callable"),
    ],
)
def test_a_maker_names_a_wrong_keyword(make, message):
    with pytest.raises(UserError, match=message):
        make()


def test_a_users_constraint_may_be_frozen_and_use_any_name(models):
    @dataclass(frozen=True)
    class Light(c.Constraint):
        weight: str  # not a combination's

        def check(self, text):
            return "mass" not in text

        def score(self, drafts):
            return torch.tensor(list(map(self.check, drafts.texts))).float()

        def satisfied(self, drafts):
            return self.score(drafts) > 0

    engine = engine_for(models.gpt2)
    built = (Light("heavy") & c.keywords(forbidden=["movie"])).build(engine, ())
    assert built.satisfied(drafts_of(engine, [" a star", " movie", " a star of mass"])).tolist() == [True, False, False]


@pytest.mark.parametrize("label", ["positive", "negative"])
def test_a_text_that_outgrows_the_classifier_has_the_score_and_the_gradient_of_its_worst_window(models, label):
    engine = engine_for(models.gpt2)
    constraint = classifier_for(engine, models.bert, label=label, input="continuation")
    drafts = drafts_of(engine, [" the book" * 200 + " president" * 70])
    first, *body, last = constraint.bridge.read("", drafts.tokens[0].tolist()).ids
    windows = [[first, *body[start : start + 510], last] for start in (0, 255, 510, len(body) - 510)]
    logits = reference_classifier(models.bert)(torch.tensor(windows)).logits
    scores = (logits[:, 1] - logits[:, 0]) * (1 if label == "positive" else -1)
    assert 1020 < len(body) < 1275 and constraint.score(drafts).item() == pytest.approx(scores.min().item(), abs=1e-4)
    has_slope = constraint.embedding_gradient(drafts)[0].any(-1)
    assert (bool(has_slope[0]), bool(has_slope[-1])) == (int(scores.argmin()) == 0, int(scores.argmin()) == 3)


@pytest.mark.parametrize("make", [c.forbid, c.keywords, lambda words: c.keywords(forbidden=words)])
def test_words_between_commas_in_one_string_are_refused_with_both_spellings(make):
    with pytest.raises(UserError, match=r'\["very", "terrible"\] for several, or \["very, terrible"\]'):
        make("very, terrible")
