import pytest
import torch
import transformers
from tiny import PROMPTS, chains_for, classifier_for, engine_for, reference_classifier, reference_lm

import dabexp
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Drafts
from dabexp.methods import bolt, cold, mucola
from dabexp.methods.bolt import BOLT
from dabexp.methods.cold import COLD
from dabexp.methods.common.samplers import greedy
from dabexp.methods.mucola import MuCoLA

NO_KEYWORDS = torch.tensor([], dtype=torch.long)


@pytest.fixture
def engine(models):
    return engine_for(models.gpt2)


@pytest.fixture
def classifier(engine, models):
    return classifier_for(engine, models.roberta)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("method", [BOLT(steps=3, rate=0.2), COLD(steps=4), MuCoLA(steps=12, threshold=0.5, rate=0.02)])
@pytest.mark.parametrize("kind", ["classifier", "keywords"])
def test_a_prompt_gets_in_a_batch_what_it_gets_alone(engine, classifier, method, kind):
    constraint = classifier if kind == "classifier" else Keywords().build(engine, ["ice cream", "mass"])

    def last_steps(prompts):
        samples = method.generate(engine, constraint, chains_for(engine, prompts))
        return torch.cat([samples.tokens, samples.steps[:, None]], 1)

    assert torch.equal(last_steps(PROMPTS[:3]), torch.cat([last_steps([prompt]) for prompt in PROMPTS[:3]]))


@pytest.mark.parametrize("method", ["bolt", "cold", "mucola"])
@pytest.mark.parametrize("task", ["sentiment", "detoxification", "keywords"])
def test_each_baseline_serves_each_task_and_records_its_cost(small, models, method, task):
    words = ["task.label=positive", "task.length=8", "task.max_prompts=2", "method.steps=3", "metrics=none"]
    result = dabexp.run(*small, *words, task=task, method=method)
    info = (result.folder / "run.json").read_text()
    assert len(result.generations) == 4 and '"lm_backward_tokens"' in info
    assert ('"returned_start"' in info) == (method == "mucola") and ("right-to-left" in info) == (method == "cold")


def test_an_unsupported_pair_is_refused_by_name_and_a_sweep_goes_on(cli, small, models):
    code, _, err = cli(*small, "method=mucola", f"model.name={models.llama}")
    assert code == 1 and "needs tied embeddings" in err
    code, out, err = cli("-m", *small, "constraint=combined", "task.keywords=book", "method=bolt,greedy")
    assert code == 0 and "Skipping method=bolt" in err and "greedy on sentiment" in out


def test_the_straight_through_surrogate_has_autograds_gradient(engine, classifier, models):
    logits = noise(1, 8, engine.lm.vocabulary_size).requires_grad_()
    drafts = Drafts(chains_for(engine, ["Hi"], 1), logits.argmax(-1))
    ids, model = (
        torch.tensor(classifier.bridge.read("Hi", drafts.tokens[0].tolist()).ids),
        reference_classifier(models.roberta),
    )

    def margin(shift):
        inputs = model.get_input_embeddings()(ids) + torch.nn.functional.pad(shift[0], (0, 0, len(ids) - 9, 1))
        return model(inputs_embeds=inputs[None]).logits.diff()[0]

    soft, raw = logits.softmax(-1) @ classifier.table, 0.1 * logits @ classifier.table
    pairs = [
        (classifier.surrogate(drafts, logits, 0), margin(soft - soft.detach())),
        (classifier.score_embeddings(drafts, raw), margin(raw - classifier.table[drafts.tokens])),
    ]
    for pair in pairs:
        torch.testing.assert_close(*pair, atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(
            *(torch.autograd.grad(x, logits, retain_graph=True) for x in pair), atol=1e-4, rtol=1e-3
        )


def test_bolt_with_no_bias_is_greedy_and_increasing_gains_leave_the_first_token_alone(engine):
    chains = chains_for(engine)
    plain = engine.decode(chains, greedy).tokens
    assert torch.equal(bolt.rollout(engine, chains, torch.zeros(len(chains), 8, 32))[0].tokens, plain)
    method = BOLT(steps=3, gains="increasing", loss="linear", initial_noise=5)
    tokens = method.generate(engine, Keywords().build(engine, ["mass"]), chains).tokens
    assert torch.equal(tokens[:, 0], plain[:, 0]) and not torch.equal(tokens, plain)


def test_bolts_last_token_has_a_gradient_in_the_first_bias_through_the_rollout_alone(engine, monkeypatch):
    def slope():
        biases = noise(1, 8, 32).mul(0.1).requires_grad_()
        scores = bolt.rollout(engine, chains_for(engine, ["Hi"], 1), biases)[1]
        return torch.autograd.grad(scores[0, -1].softmax(-1).max(), biases)[0][0, 0].abs().sum()

    assert slope() > 0
    monkeypatch.setattr(bolt._StraightThrough, "apply", lambda probabilities, tokens, lm: lm.table[tokens])
    assert slope() == 0


def test_bolts_fluency_equals_a_second_pass_over_straight_through_inputs(engine, models):
    biases, model, chains = (
        noise(1, 8, 32).requires_grad_(),
        reference_lm(models.gpt2),
        chains_for(engine, ["The road"], 1),
    )
    drafts, scores, fluency = bolt.rollout(engine, chains, biases)
    prompt, soft = torch.tensor(next(iter(chains)).context), scores[0].softmax(-1)
    inputs = torch.cat(
        [engine.lm.table[prompt], engine.lm.table[drafts.tokens[0]] + (soft - soft.detach()) @ engine.lm.table]
    )
    second = model(inputs_embeds=inputs[None], labels=torch.cat([prompt, drafts.tokens[0]])[None]).loss
    slopes = (torch.autograd.grad(loss, biases, retain_graph=True) for loss in (fluency, second))
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)


def test_bolt_returns_its_least_cross_entropy_whatever_the_fluency(engine, classifier):
    samples = BOLT(steps=5, rate=0.3, fluency_weight=10).generate(engine, classifier, chains_for(engine))
    best = torch.stack([step.scores for step in samples.history]).argmax(0)
    assert len(best.unique()) > 2
    assert all(torch.equal(samples.tokens[row], samples.history[step].tokens[row]) for row, step in enumerate(best))


def test_colds_fluency_gradient_is_softmax_less_a_target_on_the_top_ids_and_keywords(engine):
    state, keywords = noise(1, 8, engine.lm.vocabulary_size).requires_grad_(), torch.tensor([40, 41])
    loss, top = COLD().fluency(engine, chains_for(engine, ["Hi"], 1), state, state.topk(5).indices, keywords)
    target = (state.softmax(-1) - 8 * torch.autograd.grad(loss, state)[0]).detach()
    allowed = torch.zeros_like(target, dtype=torch.bool).scatter(-1, top, True).index_fill(-1, keywords, True)
    assert target[~allowed].abs().max() < 1e-6 and target.min() > -1e-6
    torch.testing.assert_close(target.sum(-1), torch.ones(1, 8))


def test_cold_writes_only_keywords_and_the_models_top_five(engine, models):
    chains, state = chains_for(engine, ["Hi"], 1), noise(1, 8, engine.lm.vocabulary_size)
    state[:, 4:, 77], state[0, 3, 40] = 1000, 999
    tokens = COLD().discretise(engine, chains, state, torch.tensor([40])).tokens[0].tolist()
    context = list(next(iter(chains)).context)
    top = reference_lm(models.gpt2)(torch.tensor([context + tokens])).logits[0, len(context) - 1 : -1].topk(5).indices
    assert tokens[3] == 40 and all(token == 40 or token in ids for token, ids in zip(tokens, top, strict=True))


def test_colds_classifier_reads_and_moves_only_tokens_that_can_be_written(engine, classifier):
    chains, generator = chains_for(engine, ["Hi"], 2), torch.Generator().manual_seed(0)
    state = torch.randn(2, engine.length, engine.lm.vocabulary_size, generator=generator)
    state[..., 50], top = 99, torch.tensor([40, 41, 42]).expand(2, engine.length, -1)
    within = state.requires_grad_().masked_fill(~torch.isin(torch.arange(state.shape[-1]), top), -torch.inf)
    expected = classifier.surrogate(Drafts(chains, within.argmax(-1)), within, 0)
    score = cold.straight_through_score(classifier, chains, state, top, 0)
    torch.testing.assert_close(score, expected)
    gradients = [torch.autograd.grad(value.sum(), state)[0] for value in (score, expected)]
    torch.testing.assert_close(*gradients)
    assert gradients[0][..., 40].all() and not gradients[0][..., 50].any()


def test_cold_without_noise_keeps_chains_equal_and_first_moves_by_its_rate(engine, classifier, monkeypatch):
    states, chains = [], chains_for(engine, ["Hi"], 3)
    discretise = COLD.discretise
    monkeypatch.setattr(COLD, "discretise", lambda *args: states.append(args[3]) or discretise(*args))
    tokens = COLD(steps=2, noise=[0.0], noise_from=[0]).generate(engine, classifier, chains).tokens
    assert (tokens == tokens[0]).all()
    assert (states[0] - cold.soft_rollout(engine, chains)).abs().max().item() == pytest.approx(0.1, abs=1e-4)


def test_colds_backward_model_reads_the_text_from_the_right_with_shifted_ids(engine, tmp_path):
    size = engine.lm.vocabulary_size
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=size + 1, n_embd=8, n_layer=1, n_head=1, initializer_range=0.5)
    )
    model.eval().save_pretrained(tmp_path)
    engine.vocabulary.tokenizer.save_pretrained(tmp_path)
    state, chains = noise(1, 8, size), chains_for(engine, ["Hi"], 1)
    method = COLD(rho=0, backward_model=str(tmp_path))
    expected = [
        model(state.argmax(-1)[:, at + 1 :].flip(1) + 1).logits[0, -1, 1:].softmax(-1) @ state[0, at].log_softmax(-1)
        for at in range(7)
    ]
    loss, _ = method.fluency(engine, chains, state, state.topk(5).indices, NO_KEYWORDS)
    assert loss.item() == pytest.approx(-torch.stack(expected).mean().item(), abs=1e-4) and not method.notes()


def test_mucolas_objective_is_the_summed_loss_with_a_gradient_in_the_last_target(engine, models):
    drafts = MuCoLA().start(engine, chains_for(engine, ["Hi"], 1))
    embeddings, context = engine.lm.table[drafts.tokens].requires_grad_(), next(iter(drafts.chains)).context
    loss = mucola.negative_log_likelihood(engine, drafts, embeddings)
    out = reference_lm(models.gpt2)(torch.tensor([[*context, *drafts.tokens[0]]]), output_hidden_states=True)
    chosen = out.logits[0, -9:-1].log_softmax(-1)[range(8), drafts.tokens[0]]
    assert loss.item() == pytest.approx(-chosen.sum().item(), abs=1e-3)
    expected = -(1 - chosen[-1].exp()) * out.hidden_states[-1][0, -2]
    torch.testing.assert_close(torch.autograd.grad(loss, embeddings)[0][0, -1], expected, atol=1e-4, rtol=1e-3)


def test_mucola_projects_onto_the_nearest_embedding(engine):
    drafts, gradient = MuCoLA().start(engine, chains_for(engine, ["Hi"], 1)), noise(1, 8, 32)
    nearest = torch.cdist(engine.lm.table[drafts.tokens] - gradient, engine.lm.table[None]).argmin(-1)
    assert torch.equal(MuCoLA(noise=0)._move(engine, drafts, gradient, torch.ones(1), 0), nearest)


def test_mucolas_multipliers():
    multipliers, excess, moving, history = torch.zeros(1, 1), torch.full((1, 1), 0.5), torch.tensor([False]), []
    for step in range(51):
        multipliers = mucola.updated_multipliers(multipliers, excess, moving, step)
        history.append(multipliers.item())
    assert history == [0.5] * 50 + [1.0]
    assert mucola.updated_multipliers(multipliers, excess, ~moving, 51).item() == 1.5
    assert mucola.updated_multipliers(multipliers, -9 * excess, moving, 100).item() == 0


@pytest.mark.parametrize("threshold", [-99, 99])
def test_mucola_returns_its_start_when_that_satisfies_or_nothing_does(engine, classifier, threshold):
    method, chains = MuCoLA(steps=6, threshold=threshold), chains_for(engine)
    samples = method.generate(engine, classifier, chains)
    assert torch.equal(samples.tokens, method.start(engine, chains).tokens) and samples.counts["returned_start"] == 12
    assert (engine.cost.lm_backward_tokens == 0) == (threshold < 0)


@pytest.mark.parametrize(("times", "kept"), [(4, False), (5, True)])
def test_mucola_keeps_a_satisfying_text_only_once_it_has_stood_five_times(engine, classifier, monkeypatch, times, kept):
    good, bad = torch.full((1, 8), 50), torch.full((1, 8), 60)
    monkeypatch.setattr(
        MuCoLA, "_move", lambda self, engine, drafts, gradient, rate, step: good if step < times else bad
    )
    classifier.score = lambda drafts: 9.0 * (drafts.tokens == 50).all(1)
    samples = MuCoLA(steps=12).generate(engine, classifier, chains_for(engine, ["Hi"], 1))
    assert torch.equal(samples.tokens, good) == kept


def test_mucolas_map_is_the_least_squares_fit_with_an_intercept(engine, classifier):
    inputs = torch.nn.functional.pad(engine.lm.table, (0, 1), value=1)
    expected = torch.linalg.lstsq(inputs, classifier.table).solution[:-1]
    torch.testing.assert_close(mucola.embedding_map(classifier, engine), expected, atol=1e-4, rtol=1e-3)


def test_cold_can_keep_its_best_text_along_the_way_and_stop_at_a_satisfying_one(engine, models):
    def run(threshold):
        constraint = classifier_for(engine, models.roberta, threshold=threshold)
        return COLD(steps=7, check_every=2, rate=1.0, top_k=20).generate(engine, constraint, chains_for(engine))

    samples = run(None)
    scores = torch.stack([step.scores for step in samples.history])
    assert len(scores) == 4 and torch.equal(samples.scores, scores.amax(0)) and (samples.scores > scores[-1]).any()
    threshold = samples.scores.median().item() - 1e-3
    met = scores >= threshold
    assert torch.equal(run(threshold).steps, torch.where(met.any(0), 2 * met.byte().argmax(0) + 1, 7))


@pytest.mark.parametrize("threshold", [-99.0, 99.0])
def test_cold_keeps_its_likeliest_satisfying_candidate_or_else_its_best(engine, models, threshold):
    constraint, chains = classifier_for(engine, models.roberta, threshold=threshold), chains_for(engine, samples=1)
    settings = {"steps": 3, "noise": [2.0], "noise_from": [0]}
    samples = COLD(candidates=3, **settings).generate(engine, constraint, chains)
    texts = torch.stack([step.tokens for step in samples.history])  # [candidates, rows, length]
    assert torch.equal(texts[0], COLD(**settings).generate(engine, constraint, chains).tokens)
    losses = [cold.negative_log_likelihood(engine, Drafts(chains, ids), engine.lm.table[ids]) for ids in texts]
    likeliest, best = torch.stack(losses).argmin(0), torch.stack([step.scores for step in samples.history]).argmax(0)
    assert not torch.equal(likeliest, best) and (samples.steps == 9).all()
    assert torch.equal(samples.tokens, texts[likeliest if threshold < 0 else best, torch.arange(len(chains))])


def test_mucola_can_go_on_after_a_keyword_and_keep_the_likeliest_text_that_holds_it(engine, monkeypatch):
    chains, constraint = chains_for(engine, ["Hi"], 1), Keywords().build(engine, ["book"])
    texts = [
        torch.tensor([[*constraint.spellings[0], *engine.vocabulary.word(w) * 8][:8]]) for w in ("a", "the", "and")
    ]
    losses = [mucola.negative_log_likelihood(engine, Drafts(chains, t), engine.lm.table[t]).item() for t in texts]
    worst, middle, best = (texts[at] for at in torch.tensor(losses).argsort(descending=True))
    monkeypatch.setattr(MuCoLA, "_move", lambda *arguments: [worst, best, middle, middle][arguments[-1]])
    assert torch.equal(MuCoLA().generate(engine, constraint, chains).tokens, worst)
    assert torch.equal(MuCoLA(repair_steps=2).generate(engine, constraint, chains).tokens, best)


def test_cold_with_a_heavy_model_weight_writes_the_greedy_text_whatever_its_state(engine):
    chains, state = chains_for(engine, ["Hi"], 1), noise(1, 8, engine.lm.vocabulary_size)
    light, heavy = (COLD(model_weight=w).discretise(engine, chains, state, NO_KEYWORDS).tokens for w in (0.01, 1e4))
    assert torch.equal(heavy, engine.decode(chains, greedy).tokens) and not torch.equal(light, heavy)
