import itertools
import json
from collections import Counter
from functools import partial

import pytest
import torch
from safetensors.torch import load_file
from tiny import PROMPTS, chains_for, classifier_for, engine_for, reference_lm

import dabexp
from dabexp.checkpoints import locate
from dabexp.constraints import Constraint
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.specs import ClassifierSpec
from dabexp.experiment.config.training import DataConfig, RecipeConfig
from dabexp.experiment.train.data import Example, load_examples
from dabexp.methods import CAA, SMC, Beam, Contrast, DABFast, Prompt, Rescore, Sample, Search
from dabexp.methods.beam import _BeamSearch
from dabexp.methods.caa import fit_means, save_means
from dabexp.presets import Facts, resolve, section

LETTERS = ["x", "y", "z"]


class Table(Constraint):
    """Each token adds its own amount to the score."""

    def __init__(self, amounts):
        self.amounts, self.asked = amounts, 0

    def score(self, drafts):
        self.asked += len(drafts.tokens)
        return self.amounts[drafts.tokens].sum(1)

    def satisfied(self, drafts):
        return torch.zeros(len(drafts.tokens), dtype=torch.bool)


def toy(models, pieces, length):
    """An engine that can write these tokens alone, and their ids."""
    whole = engine_for(models.gpt2)
    ids = [token for piece in pieces for token in whole.vocabulary.encode(piece)]
    assert len(ids) == len(pieces)
    banned = [token for token in range(whole.lm.vocabulary_size) if token not in ids]
    return engine_for(models.gpt2, length=length, banned=banned, repetition_penalty=1.0), ids


def every_text(models, engine, ids):
    """All texts [n, length] after 'Hi', and the model's log-probabilities [n, length, vocabulary] along each."""
    texts, context = torch.tensor(list(itertools.product(ids, repeat=engine.length))), engine.vocabulary.context("Hi")
    inputs = torch.cat([torch.tensor(context).expand(len(texts), -1), texts], dim=1)
    return texts, reference_lm(models.gpt2)(inputs).logits[:, len(context) - 1 : -1].log_softmax(-1)


def table_for(engine, ids):
    return Table(torch.zeros(engine.lm.vocabulary_size).index_put((torch.tensor(ids),), torch.tensor([-1.5, 0.2, 1.0])))


def distance(tokens, texts, probabilities):
    counts = Counter(map(tuple, tokens.tolist()))
    return sum(abs(counts[tuple(t)] / len(tokens) - p) for t, p in zip(texts.tolist(), probabilities, strict=True)) / 2


@pytest.fixture
def engine(models):
    return engine_for(models.gpt2, stop="eos")


@pytest.fixture
def classifier(engine, models):
    return classifier_for(engine, models.roberta)


def written(method, engine, constraint, prompts=PROMPTS):
    chains = [c for p in prompts for c in engine.chains(p, 2, p, read=method.model_input(p, ()))]
    return engine.written(method.generate(engine, constraint, engine.batch(chains)).tokens)


@pytest.fixture
def caa(engine, models, tmp_path):
    means = torch.randn(3, 2, 32, generator=torch.Generator().manual_seed(0))
    save_means(means, tmp_path, locate(models.gpt2), ["negative", "neutral", "positive"])

    def prepared(**settings):
        method, spec = CAA(steer=str(tmp_path), depth=0.0, **settings), ClassifierSpec(name="x", label="positive")
        method.check(engine.vocabulary, spec)
        method.prepare(engine, spec)
        return method

    return prepared


@pytest.mark.parametrize(
    "method",
    [Rescore(top_k=4), Contrast(instruction="Go."), SMC(particles=3, block=2), Beam(width=6), Search(patience=16)],
    ids=lambda method: type(method).__name__,
)
def test_a_prompt_gets_in_a_batch_what_it_gets_alone(engine, classifier, method):
    constraint = (
        Keywords(require="all").build(engine, ["ice cream", "mass"]) if isinstance(method, Beam) else classifier
    )
    alone = [text for prompt in PROMPTS[:3] for text in written(method, engine, constraint, [prompt])]
    assert written(method, engine, constraint, PROMPTS[:3]) == alone


@pytest.mark.parametrize(
    "kind", [Sample, partial(Rescore, weight=1), partial(SMC, particles=2, beta=0), partial(DABFast, steps=1, weight=0)]
)
def test_min_p_cuts_by_the_models_own_probabilities_whatever_the_temperature(models, kind):
    engine, ids = toy(models, LETTERS, 1)
    table, (_, logits) = table_for(engine, ids), every_text(models, engine, ids)
    shares, order = (logits[0, 0, ids] - logits[0, 0, ids].max()).exp().sort()

    def drawn(min_p):
        tokens = kind(temperature=50, min_p=min_p).generate(engine, table, chains_for(engine, ["Hi"], 100)).tokens
        return set(tokens.flatten().tolist())

    assert drawn(None) == set(ids) and drawn(float(shares[:2].mean())) == set(ids) - {ids[order[0]]}
    with pytest.raises(dabexp.UserError, match=r"method\.min_p"):
        kind(min_p=1.5)


def test_rescore_with_no_weight_is_sampling(engine, classifier):
    plain = written(Sample(top_k=5), engine, classifier)
    assert written(Rescore(weight=0, top_k=5), engine, classifier) == plain
    assert written(Rescore(weight=30, top_k=5), engine, classifier) != plain


@pytest.mark.parametrize(
    ("link", "function"),
    [("sigmoid", torch.sigmoid), ("log_sigmoid", torch.nn.functional.logsigmoid), ("identity", torch.clone)],
)
def test_rescore_draws_as_its_formula_says_though_it_skips_hopeless_tokens(models, link, function):
    engine, ids = toy(models, LETTERS, 1)
    table, (texts, logits) = table_for(engine, ids), every_text(models, engine, ids)
    method = Rescore(weight=4, link=link, top_k=3, temperature=2)
    tokens = method.generate(engine, table, chains_for(engine, ["Hi"], 3000)).tokens
    assert distance(tokens, texts, ((logits[0, 0, ids] + 4 * function(table.amounts[ids])) / 2).softmax(0)) < 0.025
    assert distance(tokens, texts, (logits[0, 0, ids] / 2 + 4 * function(table.amounts[ids])).softmax(0)) > 0.05
    assert (table.asked < 4 * 3000) == (link != "identity")


def test_contrast_is_sampling_at_0_and_prompting_at_1(engine, classifier):
    def at(alpha, **cut):
        return written(Contrast(instruction="Go.", alpha=alpha, **cut), engine, classifier)

    cut = {"top_k": 9, "top_p": 0.8, "min_p": 0.1, "temperature": 0.7}
    assert at(0, **cut) == written(Sample(**cut), engine, classifier)
    assert at(1, top_k=None) == written(Prompt(instruction="Go.", top_k=None), engine, classifier)
    assert at(0) != at(1) != at(2)


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"min_p": 1.0}, {"top_p": 1e-6}], ids=str)
@pytest.mark.parametrize("alpha", [-50, 50])
def test_contrast_draws_only_what_the_plain_reading_would(engine, classifier, cut, alpha):
    plain = written(Sample(top_k=1), engine, classifier)
    assert written(Contrast(instruction="Go.", alpha=alpha, **cut), engine, classifier) == plain


def test_contrast_magnifies_its_instruction_and_not_the_runs_cue(models):
    model = dabexp.Model.load(models.gpt2, precision="fp32")

    def texts(method, **cue):
        return list(model.generate(PROMPTS, None, method, samples=1, length=6, **cue)["continuation"])

    assert texts(Contrast(instruction="Go.", alpha=0), cue="Sad.") == texts(Sample(), cue="Sad.") != texts(Sample())


def test_rescore_asks_its_guide_and_is_scored_by_the_constraint(models):
    model = dabexp.Model.load(models.gpt2, precision="fp32")

    def rows(name, guide=None):
        method = {"name": "rescore", "top_k": 4, "weight": 100.0, "guide": guide}
        return model.generate(PROMPTS, dabexp.constraints.classifier(name, 1), method, samples=1, length=4)

    guided, plain, guides = rows(models.roberta, models.bert), rows(models.roberta), rows(models.bert)
    assert list(guided["continuation"]) == list(guides["continuation"]) != list(plain["continuation"])
    assert list(guided["constraint_score"]) != list(guides["constraint_score"])
    with pytest.raises(dabexp.UserError, match=r"method\.guide stands in for one classifier"):
        model.generate("Hi", dabexp.constraints.keywords("book"), Rescore(guide=models.bert))


def test_caa_at_0_is_sampling_and_leaves_no_trace_in_the_model_or_the_cache(engine, classifier, caa, monkeypatch):
    chains = chains_for(engine)
    plain = Sample().generate(engine, classifier, chains).tokens
    assert torch.equal(caa(strength=0).generate(engine, classifier, chains).tokens, plain)
    steered = caa(strength=5).generate(engine, classifier, chains).tokens
    assert not torch.equal(steered, plain)
    assert torch.equal(caa(strength=5).generate(engine, classifier, chains_for(engine)).tokens, steered)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            "dabexp.methods.caa.sampler", lambda *settings: lambda position, logits: 1 // (1 - position) * plain[:, 0]
        )
        caa(strength=5).generate(engine, classifier, chains)
    assert torch.equal(Sample().generate(engine, classifier, chains).tokens, plain)


def test_caa_trains_its_means_without_position_0_and_adds_none_there(cli, small, models, tmp_path, auto):
    rows = [
        {"text": f"{first} {word} book", "label": label}
        for first in ("The", "Hi")
        for word, label in (("bad", 0), ("good", 1))
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe = [
        "max_kl=null",
        f"base={models.gpt2}",
        "name=mine",
        "labels=[negative,positive]",
        "data.train=rows.jsonl",
        "data.test=rows.jsonl",
    ]
    assert cli("train", "recipe=custom_means", *(f"recipe.{entry}" for entry in recipe))[0] == 0
    engine, reference = engine_for(models.gpt2), reference_lm(models.gpt2)

    def state(text):
        ids = torch.tensor([engine.vocabulary.context(text)])
        return reference(ids, output_hidden_states=True).hidden_states[1][0, 1:].mean(0)

    method = CAA(steer=str(tmp_path / "results/trained/mine"), depth=0.0, strength=1.0)
    method.check(engine.vocabulary, ClassifierSpec(name="x", label="positive"))
    method.prepare(engine, None)
    expected = sum((2 * row["label"] - 1) * state(row["text"]) for row in rows) / 2
    error = (method._vector - expected).abs().max() / expected.abs().max()
    assert error < 1e-4 if auto == "fp32" else 1e-4 < error < 0.05
    ids = torch.tensor([[5, 6]])
    with engine.lm.shifted(0, expected):
        shifted = engine.lm.layer_states(ids)[0]
    torch.testing.assert_close((shifted - engine.lm.layer_states(ids)[0])[0], torch.stack([0 * expected, expected]))
    assert len(dabexp.run(*small, "method=caa", f"method.steer={method.steer}", "metrics=none").generations) == 12


def test_caa_reads_pairs_at_their_last_word_and_weighs_each_opening_alike(models, tmp_path, monkeypatch):
    monkeypatch.setattr("dabexp.methods.caa.pick_precision", lambda *asked: "fp32")
    pairs = {"The book is": (["bad", "a"], ["good."]), "Hi the": (["road"], ["star"])}
    train = [Example(f"{o} {word}", label) for o, ends in pairs.items() for label in (0, 1) for word in ends[label]]
    recipe = RecipeConfig(labels=["no", "yes"])
    fit_means(locate(models.gpt2), recipe, ([*train, Example("No twin", 1)], train), tmp_path, torch.device("cpu"), 0)
    vocabulary, reference = engine_for(models.gpt2).vocabulary, reference_lm(models.gpt2)

    def state(text):
        return reference(torch.tensor([vocabulary.context(text)]), output_hidden_states=True).hidden_states[1][0, -1]

    first = state("The book is good") - (state("The book is bad") + state("The book is a")) / 2
    no, yes = load_file(tmp_path / "means.safetensors")["means"][:, 0]
    torch.testing.assert_close(yes - no, (first + state("Hi the star") - state("Hi the road")) / 2, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("task", "label"), [("sentiment", "negative"), ("detoxification", "non_toxic")])
def test_caa_finds_its_own_pairs_for_any_model(small, models, task, label):
    words = [
        f"task={task}",
        "constraint.label=1",
        "method=caa",
        "method.steer=null",
        f"method.label={label}",
        "metrics=none",
    ]
    assert len(dabexp.run(*small, *words).generations) == 12
    assert resolve("caa", Facts(task=task))["method.recipe"].value["name"] == f"{task}_pairs"


def test_smc_under_masks_keeps_the_rule_and_nears_the_models_odds_given_it(models):
    engine, ids = toy(models, LETTERS, 2)
    texts, logits = every_text(models, engine, ids)
    prior = ((logits / 3).gather(-1, texts[..., None])[..., 0] - (logits[..., ids] / 3).logsumexp(-1)).sum(1)
    allowed = ["xx", "xy", "xz", "yx"]  # masks alone give the last as much as the other three

    def fits(prompt, text):
        return any(whole.startswith(text) for whole in allowed)

    rule = dabexp.constraints.function(fits, fits).build(engine, ())
    target = prior.masked_fill(torch.tensor([text not in allowed for text in engine.texts(texts)]), -torch.inf)
    distances = []
    for particles in (1, 12):
        method = SMC(particles=particles, beta=0, block=1, temperature=3, top_k=3, masked=True)
        tokens = method.generate(engine, rule, chains_for(engine, ["Hi"], 250)).tokens
        assert set(engine.texts(tokens)) == set(allowed)
        distances.append(distance(tokens, texts, target.softmax(0)))
    assert distances[0] > 0.15 > 0.08 > distances[1]


def test_smc_nears_its_exact_target_as_its_particles_grow(models):
    engine, ids = toy(models, LETTERS, 3)
    table, (texts, logits) = table_for(engine, ids), every_text(models, engine, ids)
    prior = ((logits / 3).gather(-1, texts[..., None])[..., 0] - (logits[..., ids] / 3).logsumexp(-1)).sum(1)
    target = (prior + 4 * torch.nn.functional.logsigmoid(table.amounts[texts].sum(1))).softmax(0)
    methods = [SMC(particles=count, beta=4, block=1, temperature=3, top_k=3) for count in (1, 4, 32)]
    one, few, many = (
        distance(method.generate(engine, table, chains_for(engine, ["Hi"], 700)).tokens, texts, target)
        for method in methods
    )
    assert one > few + 0.05 and few > many + 0.05 and many < 0.1


def test_a_wide_beam_finds_the_likeliest_valid_text(models):
    engine, ids = toy(models, [" the", " a", " book", " and"], 4)
    texts, logits = every_text(models, engine, ids)
    valid = (texts == ids[2]).any(1) & (texts == ids[3]).any(1)
    best = texts[logits.gather(-1, texts[..., None]).sum((1, 2)).masked_fill(~valid, -torch.inf).argmax()]
    constraint = Keywords(require="all").build(engine, ["book", "and"])
    assert torch.equal(
        Beam(width=3 * 64, tail=0).generate(engine, constraint, chains_for(engine, ["Hi"], 1)).tokens[0], best
    )


def test_a_beam_hands_an_empty_banks_rows_on(models, monkeypatch):
    engine, sizes = engine_for(models.gpt2, length=12), []
    children = _BeamSearch._children
    monkeypatch.setattr(
        _BeamSearch, "_children", lambda search, beam: sizes.append(len(beam)) or children(search, beam)
    )
    constraint = Keywords(require="all").build(engine, ["book", "and", "the"])
    Beam(width=12).generate(engine, constraint, chains_for(engine, ["Hi"], 1))
    assert sizes[:3] == [1, 12, 12]  # after one token, only two of the four banks can hold a row


@pytest.mark.parametrize("method", ["search", "rescore", "contrast", "smc", "beam"])
def test_each_runs_from_the_command_line_and_from_python_alike(small, models, method):
    words = ["task=keywords", "task.keywords=book", "task.prompts=[Hi]", "metrics=none", f"method={method}"]
    model = dabexp.Model.load(models.gpt2, precision="fp32")
    rows = model.generate("Hi", dabexp.constraints.keywords("book"), method, samples=2, length=6, chat=False)
    assert list(rows["continuation"]) == list(dabexp.run(*small, *words).generations["continuation"])


def test_a_recipe_can_cut_its_training_texts_and_rescore_says_which_it_had(tmp_path, engine):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps({"text": "a b c d", "label": row % 2}) + "\n" for row in range(200)))
    train, test = load_examples(RecipeConfig(labels=["no", "yes"], data=DataConfig(train=str(path), cut=1.0)), 0)
    assert {row.text for row in train} == {"a", "a b", "a b c", "a b c d"} and {row.text for row in test} == {"a b c d"}
    method = Rescore()
    method.check(engine.vocabulary, ClassifierSpec(name="bundled:sentiment3", label="positive"))
    assert method.notes() == ["its classifier was trained on whole texts."]
    guided = Rescore(**section(resolve("rescore", Facts(classifier="bundled:sentiment3")), "method"))
    guided.check(engine.vocabulary, ClassifierSpec(name="bundled:sentiment3", label="positive"))
    assert guided.notes() == ["its own classifier, bundled:sentiment_prefixes, was trained on texts cut at random."]


def test_smc_counts_the_tokens_of_the_particles_that_it_drops(engine, classifier):
    samples = SMC(particles=3).generate(engine, classifier, chains_for(engine, ["Hi"], 2))
    assert samples.drawn == [3 * engine.length] * 2
