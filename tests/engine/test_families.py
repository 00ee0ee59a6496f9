"""One suite for every family, as a generator, a judge and a reward model. transformers and autograd are the truth."""

import families
import pytest
import torch
import transformers as tf
from tiny import CPU, chains_for, classifier_for, engine_for, reference_classifier, reference_lm

from dabexp.checkpoints import locate
from dabexp.constraints import Candidates
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Engine, Prefix, prefix_tree
from dabexp.engine.weights import is_plain
from dabexp.errors import UnsupportedError
from dabexp.methods import BOLT, COLD, DAB, DABFast, MuCoLA, Sample, bolt, cold, mucola
from dabexp.methods.common.samplers import greedy
from dabexp.metrics.base import Text, compute
from dabexp.metrics.perplexity import Perplexity

CLOSE = {"atol": 2e-3, "rtol": 2e-3}


@pytest.fixture(scope="module", params=families.FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def name(family, tmp_path_factory):
    return families.build(family, tmp_path_factory.mktemp(family))


@pytest.fixture
def engine(name):
    return engine_for(name, logit_scale="paper", length=5)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_greedy_text_is_transformers_and_is_cached(family, name, engine):
    prompts, model = ["Hi", "the book " * 6 + "and", "The road"], reference_lm(name)
    banned = [*engine.vocabulary.named_tokens("eos"), *engine.vocabulary.named_tokens("newline")]
    banned += range(len(engine.vocabulary.tokenizer), model.config.vocab_size)
    for prompt, row in zip(prompts, engine.decode(chains_for(engine, prompts, 1), greedy).tokens, strict=True):
        ids = tf.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt").input_ids
        options = {"max_new_tokens": 5, "repetition_penalty": 1.2, "suppress_tokens": banned}
        assert row.tolist() == model.generate(ids, attention_mask=torch.ones_like(ids), **options)[0, -5:].tolist()
    assert engine.cached == (family != families.HYBRID)


def test_the_static_cache_serves_all_but_experts_and_recurrent_layers_and_writes_what_the_tree_does(family, engine):
    static = Engine(engine.lm, engine.vocabulary, engine.decoding, "static")
    assert static.static == (family not in ("mixtral", families.HYBRID))
    prompts = ["Hi", "the book " * 6 + "and"]
    expected, found = (each.decode(chains_for(each, prompts, 1), greedy) for each in (engine, static))
    assert torch.equal(found.tokens, expected.tokens)
    torch.testing.assert_close(found.likelihood, expected.likelihood, **CLOSE)


@pytest.mark.parametrize("family", [name for name in families.FAMILIES if name != families.HYBRID], indirect=True)
def test_tree_attention_gives_the_same_logits_and_copies_a_shared_key_once(engine, name, monkeypatch):
    monkeypatch.setattr(prefix_tree, "_MIN_MERGED_LENGTH", 8)
    tree = prefix_tree.PrefixTree(engine.lm, computed=lambda tokens: None)
    tree.may_merge = True  # as on a GPU
    long, short = engine.prefix(tuple(range(5, 25))), engine.prefix((30, 31))
    rows = [long.then(40).then(41), long.then(40).then(42), long.then(43), short.then(44)]
    copied, make_cache = [], tree._cache
    monkeypatch.setattr(tree, "_cache", lambda *slots, **more: copied.append(slots[1]) or make_cache(*slots, **more))
    found, model = tree.predict(rows, centred=False), reference_lm(name)
    expected = [model(torch.tensor([[*row.context, *row.tokens()]])).logits[0, -1] for row in rows]
    torch.testing.assert_close(found, torch.stack(expected), **CLOSE)
    assert copied[-1].numel() == 20 + 2 + 5 + 1  # the contexts, the new tokens and the padding's slot


@pytest.mark.parametrize("family", [name for name in families.FAMILIES if name != families.HYBRID], indirect=True)
def test_later_prompts_take_the_slots_of_finished_ones_and_leave_the_others_alone(engine, name):
    tree = prefix_tree.PrefixTree(engine.lm, computed=lambda tokens: None, keeps_contexts=False)
    system, reference, sizes = tuple(range(5, 11)), reference_lm(name), []
    lasting = Prefix((40, 41, 42))
    for turn in range(8):
        lasting = lasting.then(50 + turn)
        # Some come again after their slots were taken, and two at once share a prefix.
        contexts = [(*system, 20 + turn % 3, 30), (*system, 25 + turn % 4, 31, 32)] if turn % 2 else [(turn + 5,) * 9]
        rows = [lasting, *(Prefix(context).then(60) for context in contexts)]
        expected = [reference(torch.tensor([[*row.context, *row.tokens()]])).logits[0, -1] for row in rows]
        torch.testing.assert_close(tree.predict(rows, centred=False), torch.stack(expected), **CLOSE)
        sizes.append(tree._pool.size - tree._reserved)
    assert sizes[-1] == sizes[1]


@pytest.mark.parametrize("family", [name for name in families.FAMILIES if name != families.HYBRID], indirect=True)
def test_the_pass_for_graphs_gives_the_same_logits_in_few_shapes_and_a_grown_pool_gets_new_graphs(
    engine, name, monkeypatch
):
    calls = []

    class Recorded:
        def __init__(self, device):
            pass

        def run(self, compute, *inputs):
            compute(*inputs)
            calls.append((self, inputs[1].shape, tree._pool.tensors["keys", 0]))

    monkeypatch.setattr(prefix_tree, "Graphs", Recorded)
    monkeypatch.setattr(prefix_tree, "_GRAPH_POOL_BLOCK", 16)
    tree = prefix_tree.PrefixTree(engine.lm, computed=lambda tokens: None, graph=True)
    rows = [engine.prefix(tuple(range(5, 25))), engine.prefix((30, 31)), engine.prefix((32, 33))]
    for token in range(40, 52):
        rows = [row.then(token) for row in rows]
        found = tree.predict(rows, centred=False)
    expected = [reference_lm(name)(torch.tensor([[*row.context, *row.tokens()]])).logits[0, -1] for row in rows]
    torch.testing.assert_close(found, torch.stack(expected), **CLOSE)
    assert {shape for _, shape, _ in calls} == {(4, 128)}
    pools_by_graphs = {(graphs, pool.data_ptr()) for graphs, _, pool in calls}
    assert 1 < len(pools_by_graphs) == len({graphs for graphs, _, _ in calls}) < len(calls)


def test_perplexity_is_transformers_loss_on_what_the_tokenizer_gives(name):
    tokenizer, texts = (
        tf.AutoTokenizer.from_pretrained(name),
        [Text("The book", " is a massive star", 0), Text("Hi", " a", 1)],
    )
    for text, found in zip(
        texts, compute(Perplexity(locate(name), (CPU, torch.float32)), texts)["perplexity"], strict=True
    ):
        ids = tokenizer(text.prompt + text.continuation, return_tensors="pt").input_ids
        labels = ids.clone()
        labels[:, : len(tokenizer(text.prompt).input_ids)] = -100
        assert found == pytest.approx(reference_lm(name)(ids, labels=labels).loss.exp().item(), rel=1e-3)


def test_as_a_reward_model_its_score_and_gradient_are_autograds(family, tmp_path, engine):
    if families.FAMILIES[family][0] not in tf.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        pytest.skip("transformers has no classifier of this family")
    reward = families.build(family, tmp_path, tf.AutoModelForSequenceClassification, num_labels=1)
    constraint, model = classifier_for(engine, reward, label=None), reference_classifier(reward)
    drafts = engine.decode(chains_for(engine, ["The book"], 1), greedy)
    candidates = torch.arange(20, 30).expand(1, 5, -1)
    ids = [*tf.AutoTokenizer.from_pretrained(reward)("The book").input_ids, *drafts.tokens[0]]
    one_hot = torch.nn.functional.one_hot(torch.tensor(ids), model.config.vocab_size).float().requires_grad_()
    table = model.get_input_embeddings()(torch.arange(model.config.vocab_size))
    value = model(inputs_embeds=(one_hot @ table)[None]).logits[0, 0]
    expected = torch.autograd.grad(value, one_hot)[0][-5:, 20:30]
    torch.testing.assert_close(constraint.gradient(drafts, Candidates(candidates), 0)[0], expected, **CLOSE)
    torch.testing.assert_close(constraint.score(drafts)[0], value.detach(), **CLOSE)


def test_the_methods_that_differentiate_it_get_autograds_gradients(family, name, engine):
    if family == families.HYBRID:
        for method in (BOLT(), COLD(), MuCoLA()):
            with pytest.raises(UnsupportedError, match="attention layers only"):
                method.check(engine.vocabulary, None)
        return
    model, chains, table = reference_lm(name), chains_for(engine, ["The road"], 1), engine.lm.table
    prompt = torch.tensor(next(iter(chains)).context)

    def logits_after(context, embeddings):
        return model(inputs_embeds=torch.cat([table[context], embeddings])[None]).logits[0, len(context) - 1 : -1]

    def same_gradient(ours, theirs, leaf):
        slopes = [torch.autograd.grad(loss.sum(), leaf, retain_graph=True)[0] for loss in (ours, theirs)]
        torch.testing.assert_close(*(slope / slopes[1].abs().max() for slope in slopes), **CLOSE)

    biases = (0.1 * noise(1, 5, 32)).requires_grad_()
    drafts, scores, fluency = bolt.rollout(engine, chains, biases)
    tokens, soft = drafts.tokens[0], scores[0].softmax(-1)
    reread = logits_after(prompt, table[tokens] + (soft - soft.detach()) @ table)
    same_gradient(
        fluency, torch.nn.functional.cross_entropy(reread, tokens, reduction="sum") / (len(prompt) + 4), biases
    )

    state, words = noise(1, 5, len(table)).requires_grad_(), torch.tensor([40, 41])
    sharpened = state[0] + (state[0] / cold.KEYWORD_TEMPERATURE - state[0]).detach()
    expected = logits_after(prompt[-1:], torch.cat([sharpened.softmax(-1) @ table, table[words]]))[-2:]
    same_gradient(
        cold.keyword_continuation_loss(engine, chains, state, words),
        torch.nn.functional.cross_entropy(expected, words),
        state,
    )

    # MuCoLA's embedding at a position is both the model's input there and the head's row for that position's target.
    embeddings, head = table[drafts.tokens].requires_grad_(), model.get_output_embeddings()
    rows = embeddings[0] * head.weight[40].norm() / table[40].norm()

    def with_own_rows(module, inputs, logits):
        targets = (inputs[0][0, len(prompt) - 1 : -1] * rows).sum(-1)
        return logits.index_put((torch.tensor(0), torch.arange(len(prompt) - 1, len(prompt) + 4), tokens), targets)

    with head.register_forward_hook(with_own_rows):
        loss = torch.nn.functional.cross_entropy(logits_after(prompt, embeddings[0]), tokens, reduction="sum")
    same_gradient(mucola.negative_log_likelihood(engine, drafts, embeddings), loss, embeddings)


@pytest.mark.slow
def test_only_real_tokens_are_written(family, engine, models):
    methods = [Sample(top_k=None, temperature=5), DAB(steps=2, weight=5, top_k=500), DABFast(steps=1)]
    if family != families.HYBRID:
        methods += [BOLT(steps=2, initial_noise=5), COLD(steps=3, top_k=50), MuCoLA(steps=3, threshold=99, noise=5)]
    for constraint in (classifier_for(engine, models.roberta), Keywords().build(engine, ["mass"])):
        for method in methods:
            samples = method.generate(engine, constraint, chains_for(engine, ["Hi"], 3))
            assert max(step.tokens.max() for step in samples.history) < len(engine.vocabulary.tokenizer), method


@pytest.mark.parametrize(
    ("changes", "plain"),
    [({}, True), ({"layer_types": ["mamba", "attention"]}, False), ({"num_local_experts": 4}, False)],
)
def test_granite_4_is_packed_only_with_no_experts_and_no_recurrent_layer(changes, plain):
    kind, settings = families.FAMILIES["granite4"]
    assert is_plain(kind(**families.SHARED | settings | changes)) == plain
