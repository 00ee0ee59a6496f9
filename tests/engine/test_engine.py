import pytest
import torch
from tiny import PROMPTS, chains_for, engine_for, reference_lm

from dabexp.checkpoints import locate
from dabexp.engine import Chains, Engine
from dabexp.engine.bans import Bans
from dabexp.engine.packed import frozen_linear
from dabexp.engine.products import row_dots, top_k
from dabexp.engine.vocabulary import Vocabulary
from dabexp.methods.common.samplers import greedy, sampler

FAMILIES = ["gpt2", "llama", "gemma", "mamba"]


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_decoding_equals_transformers_on_each_prompt_alone(models, family):
    name = getattr(models, family)
    engine, reference = engine_for(name, logit_scale="paper"), reference_lm(name)
    prompts = ["Hi", " ".join(["the book"] * 20), "The road"]
    tokens = engine.decode(chains_for(engine, prompts, 1), greedy).tokens
    banned = engine.vocabulary.named_tokens("eos") + engine.vocabulary.named_tokens("newline")
    for prompt, row in zip(prompts, tokens, strict=True):
        ids = torch.tensor([engine.vocabulary.context(prompt)])
        expected = reference.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=8, repetition_penalty=1.2, suppress_tokens=banned
        )
        assert row.tolist() == expected[0, ids.shape[1] :].tolist()
    assert engine.cached == (family != "mamba")


def test_a_prefix_is_computed_once_across_chains_and_steps(models):
    engine = engine_for(models.gpt2)
    chains = chains_for(engine, ["The book"], samples=5)
    engine.decode(chains, greedy)
    once = len(engine.vocabulary.context("The book")) + engine.length - 1
    assert engine.cost.lm_tokens == once
    engine.decode(chains, greedy)
    assert engine.cost.lm_tokens == once


def test_a_cache_that_has_evicted_gives_what_a_fresh_one_gives(models):
    engine, fresh = engine_for(models.gpt2), engine_for(models.gpt2)
    chains = chains_for(engine)
    for attempt in range(12):
        choose = sampler(chains, attempt, 1.0, 2, 1.0)
        assert torch.equal(engine.decode(chains, choose).tokens, fresh.decode(chains_for(fresh), choose).tokens)


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma"])
def test_prompts_that_open_alike_share_the_opening_and_keep_transformers_logits(models, family):
    name, opening = getattr(models, family), "Once upon a time the president of the country "
    engine = engine_for(name, length=3, logit_scale="paper")
    alike = [opening + prompt for prompt in ("Hi", "The year is 1910", "The road")]
    for prompts in (alike, [alike[1], "The book"]):  # of the second pair, one lacks the opening
        contexts, first = [engine.vocabulary.context(prompt) for prompt in prompts], len(prompts)
        decoder = engine.decoder(chains_for(engine, prompts, 1))
        if prompts is alike:
            decoder.logits()
            assert engine.cost.lm_tokens <= sum(map(len, contexts)) - 10
        for token in (first, 9):
            decoder.advance(torch.full((len(prompts),), token))
        logits, row = decoder.logits()
        expected = [reference_lm(name)(torch.tensor([[*context, first, 9]])).logits[0, -1] for context in contexts]
        torch.testing.assert_close(logits[row], torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "mamba"])
def test_rows_can_be_dropped_and_copied(models, family):
    name = getattr(models, family)
    engine = engine_for(name, length=2, logit_scale="paper")
    decoder = engine.decoder(chains_for(engine, ["Hi", "The book"], 1))
    decoder.advance(torch.tensor([5, 6]))
    decoder.select(torch.tensor([1] * 9))
    decoder.advance(torch.arange(10, 19))
    logits, row = decoder.logits()
    ids = torch.tensor([[*engine.vocabulary.context("The book"), 6, last] for last in range(10, 19)])
    torch.testing.assert_close(logits[row], reference_lm(name)(ids).logits[:, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma"])
def test_passes_on_embeddings_give_transformers_values_and_gradients(models, family):
    name = getattr(models, family)
    engine, reference = engine_for(name, logit_scale="paper"), reference_lm(name)
    chains = chains_for(engine, PROMPTS[:3], 1)
    embeddings = engine.lm.table[torch.arange(20, 32).view(3, 4)].requires_grad_()
    decoder = engine.embedding_decoder(chains)
    stepwise = torch.cat([decoder.first[:, None], *(decoder.feed(embeddings[:, at : at + 1]) for at in range(3))], 1)
    expected = []
    for chain, row in zip(chains, embeddings, strict=True):
        prompt = reference.get_input_embeddings()(torch.tensor(chain.context))
        expected.append(reference(inputs_embeds=torch.cat([prompt, row])[None]).logits[0, len(prompt) - 1 : -1])
    expected = torch.stack(expected)
    slope = torch.autograd.grad(expected[..., 7].sum(), embeddings)[0]
    for hidden in (stepwise, engine.read(chains, embeddings)):
        logits = engine.logits(hidden)
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            torch.autograd.grad(logits[..., 7].sum(), embeddings)[0], slope, atol=1e-3, rtol=1e-3
        )


def test_stopping_at_end_of_text_cuts_only_the_rows_that_end(models):
    engine = engine_for(models.gpt2, stop="eos")
    chains = chains_for(engine, PROMPTS[:3], 1)
    whole = engine.decode(chains, greedy).tokens.tolist()

    def choose(position, logits):
        tokens = greedy(position, logits)
        assert logits.values[0, 0].isinf() == (position == 0)  # end-of-text is banned at the start alone
        tokens[0] = 0 if position == 3 else tokens[0]
        return tokens

    assert engine.written(engine.decode(chains, choose).tokens) == [whole[0][:3], *whole[1:]]


def test_likelihood_is_the_models_own(models):
    engine = engine_for(models.gpt2)
    drafts = engine.decode(chains_for(engine, ["The book"], 1), greedy)
    context = engine.vocabulary.context("The book")
    logits = reference_lm(models.gpt2)(torch.tensor([context + drafts.tokens[0].tolist()])).logits[0]
    loss = torch.nn.functional.cross_entropy(logits[len(context) - 1 : -1], drafts.tokens[0])
    assert drafts.likelihood.item() == pytest.approx(-loss.item(), abs=1e-4)


def test_an_empty_prompt_gets_a_start_token_and_a_typed_one_stays_text(models):
    engine = engine_for(models.gpt2)
    assert engine.vocabulary.context("") == [0]
    assert 0 not in engine.vocabulary.context("<|endoftext|>")
    alone = engine.decode(chains_for(engine, [""], 1), greedy).tokens
    assert torch.equal(engine.decode(chains_for(engine, ["", "Hi"], 1), greedy).tokens[:1], alone)


def test_bans_follow_the_config(models):
    engine = engine_for(models.gpt2)
    first = engine.decode(chains_for(engine, ["Hi"], 1), greedy).tokens[0, 0].item()
    banning = engine_for(models.gpt2, banned=[first])
    assert first not in banning.decode(chains_for(banning, ["Hi"], 1), greedy).tokens


def test_a_chat_prompt_is_templated_and_only_its_own_words_are_penalised(models):
    engine = engine_for(models.gpt2, chat=True)
    (chain,) = engine.chains("Hi", 1)
    assert engine.vocabulary.spell(chain.context) == "[user] Hi\n[assistant]"
    assert engine.vocabulary.spell(chain.prompt_tokens) == "Hi"


def test_a_packed_layer_has_a_plain_layers_values_and_gradients():
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(7, 5), torch.randn(7), torch.randn(2, 3, 5, requires_grad=True)
    packed, plain = frozen_linear(weight, bias)(inputs), torch.nn.functional.linear(inputs, weight, bias)
    torch.testing.assert_close(packed, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), inputs) for out in (packed, plain)))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_bf16_on_a_cpu_without_it_is_an_fp32_product_rounded_once(monkeypatch):
    monkeypatch.setattr("dabexp.engine.packed._has_bf16_kernel", lambda: False)
    generator = torch.Generator().manual_seed(0)
    weight, bias, inputs = (torch.randn(shape, generator=generator).bfloat16() for shape in ((24, 16), (24,), (5, 16)))
    layer = frozen_linear(weight, bias)
    outputs = layer(inputs.requires_grad_())
    assert layer.packed.dtype == torch.float32
    torch.testing.assert_close(outputs, (inputs.float() @ weight.float().T + bias).bfloat16())
    gradient = torch.autograd.grad(outputs.sum(), inputs)[0]
    torch.testing.assert_close(gradient, weight.float().sum(0).bfloat16().expand(5, 16))


def test_noise_belongs_to_the_chain_and_not_to_the_batch(models):
    chains = chains_for(engine_for(models.gpt2))
    rows, ids = torch.tensor([7, 2]), torch.arange(4000).expand(len(chains), -1)
    assert torch.equal(chains.gumbel(ids, "a")[rows], chains.select(rows).gumbel(ids[:2], "a"))
    assert torch.equal(chains.normal([5], "a")[rows], chains.select(rows).normal([5], "a"))
    streams = torch.cat([chains.gumbel(ids, "a"), chains.gumbel(ids, "b")])
    assert (streams.corrcoef() - torch.eye(len(streams))).abs().max() < 0.07
    assert streams.mean() == pytest.approx(0.5772, abs=0.02)


def test_a_steer_changes_the_states_that_the_head_reads(models):
    engine = engine_for(models.gpt2)
    chains = chains_for(engine)
    plain, doubled = (engine.decoder(chains, steer).logits()[0] for steer in (None, lambda hidden: 2 * hidden))
    torch.testing.assert_close(doubled, 2 * plain)


@pytest.mark.parametrize(("size", "k"), [(3, 5), (640, 5), (1001, 1), (1001, 15), (50257, 250)])
def test_top_k_by_blocks_is_exact(size, k):
    values = torch.randn(2, 3, size, generator=torch.Generator().manual_seed(size))
    values[0, 0, -1], values[0, 1, 1] = 9, -torch.inf
    values[1, 0] = values[1, 0].sort().values
    for found, expected in zip(top_k(values, k), values.topk(min(k, size)), strict=True):
        assert torch.equal(found, expected)


def test_row_dots_equal_the_products_with_the_gathered_rows():
    torch.manual_seed(0)
    table, vectors, ids = torch.randn(9, 5), torch.randn(3, 5), torch.randint(9, (3, 4))
    expected = (table[ids] * vectors[:, None]).sum(-1)
    torch.testing.assert_close(row_dots(table, ids, vectors), expected)
    ragged = row_dots(table, torch.cat([ids[0, :1], ids[2]]), vectors, starts=torch.tensor([0, 1, 1]))
    torch.testing.assert_close(ragged, torch.cat([expected[0, :1], expected[2]]))


@pytest.mark.parametrize("cache", ["tree", "static"])
def test_a_decoder_keeps_its_rows_while_others_come_and_go(models, cache):
    base = engine_for(models.gpt2, length=4, logit_scale="paper")
    engine = Engine(base.lm, base.vocabulary, base.decoding, cache)
    chains = chains_for(engine, ["Hi"], 2)
    first = engine.decoder(chains)
    first.advance(torch.tensor([5, 6]))
    for attempt in range(6):
        other = Chains(engine.chains("Once upon a time", 2), engine.device) if attempt % 2 else chains
        engine.decode(other, sampler(other, attempt, 2.0, None, 1.0))
    first.advance(torch.tensor([7, 8]))
    logits, row = first.logits()
    ids = torch.tensor([[*engine.vocabulary.context("Hi"), *tokens] for tokens in ([5, 7], [6, 8])])
    torch.testing.assert_close(logits[row], reference_lm(models.gpt2)(ids).logits[:, -1], atol=1e-4, rtol=1e-4)


def test_every_fork_has_noise_of_its_own_whatever_the_batch(models):
    chains = chains_for(engine_for(models.gpt2))
    forks = chains.select(torch.tensor([3, 3, 5])).select(torch.tensor([0, 0, 1, 1, 2]))
    assert len({chain.key for chain in forks}) == 5
    alone = chains.select(torch.tensor([3, 3])).select(torch.tensor([0, 0, 1, 1]))
    assert [chain.key for chain in alone] == [chain.key for chain in forks][:4]


@pytest.mark.parametrize(("cache", "asked"), [("tree", 6), ("static", 16)])
def test_decoding_ends_when_its_texts_do(models, cache, asked):
    base = engine_for(models.gpt2, length=100, stop="eos")
    engine, positions = Engine(base.lm, base.vocabulary, base.decoding, cache), []

    def choose(position, logits):
        positions.append(position)
        return torch.where(torch.tensor([2, 5]) == position, 0, greedy(position, logits))

    drafts = engine.decode(chains_for(engine, ["Hi", "The road"], 1), choose)
    assert list(map(len, engine.written(drafts.tokens))) == [2, 5] and drafts.tokens.shape == (2, 100)
    prompts = len(engine.vocabulary.encode("Hi")) + len(engine.vocabulary.encode("The road"))
    assert len(positions) == asked and (cache == "static" or engine.cost.lm_tokens == prompts + 2 + 5)


def test_a_control_token_typed_into_a_chat_stays_text(models):
    vocabulary = Vocabulary(locate(models.gpt2), chat=True, system="<|endoftext|>")
    vocabulary.template.options = {"chat_template": "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"}
    context = vocabulary.context("a <|endoftext|> b", (("user", "<|endoftext|>"), ("assistant", "c")))
    assert context.count(0) == 4
    assert vocabulary.spell(context).count("<|endoftext|>") == 7


@pytest.mark.parametrize(
    ("family", "limit", "size"),
    [
        *((family, "_LONG_ROW", 128) for family in FAMILIES),
        ("llama", "_CACHED_NUMBERS", 1),
        ("llama", "_LONG_ROW", 1),
        ("gpt2", "_LONG_ROW", 1),
    ],
)
def test_any_prefixes_are_predicted_at_once_as_transformers_does_each(models, family, limit, size, monkeypatch):
    monkeypatch.setattr(f"dabexp.engine.attention.{limit}", size)
    engine, reference = engine_for(getattr(models, family), logit_scale="paper"), reference_lm(getattr(models, family))
    short, long = engine.prefix((5,)), engine.prefix((6, 7, 8, 9, 10, 11))
    forced = short.then(20).then(21).then(22)
    assert forced is engine.prefix((5,)).then(20).then(21).then(22) and forced.tokens() == [20, 21, 22]
    for rows in ([forced, long, long.then(3), forced], [forced.parent, forced.parent.then(4), long.then(3).then(4)]):
        expected = [reference(torch.tensor([[*row.context, *row.tokens()]])).logits[0, -1] for row in rows]
        torch.testing.assert_close(engine.predict(rows), torch.stack(expected), atol=1e-4, rtol=1e-4)
    assert family == "mamba" or engine.cost.lm_tokens == 7 + 4 + 2
    assert engine.cost.flops == 2 * engine.lm.weights * ((3 + 1 + 3) + 3)


def test_a_prefix_that_nobody_holds_gives_its_slot_to_another(models):
    engine = engine_for(models.gpt2)
    held = engine.prefix((5,)).then(6)
    before = engine.predict([held.then(7)])
    for token in range(100):
        engine.predict([held.then(token).then(token)])
    assert engine._tree._pool.size < 10
    torch.testing.assert_close(engine.predict([held.then(7)]), before)


def test_a_banned_mark_keeps_out_every_token_that_holds_it(models):
    engine = engine_for(models.gpt2, banned=[","])
    engine.vocabulary.pieces = [*engine.vocabulary.pieces[:-1], "),"]
    assert Bans(engine.vocabulary, [","]).tokens == {*engine.vocabulary.encode(","), engine.vocabulary_size - 1}
