"""`dabexp.Model`, and the constraints as Python states them."""

import copy
import gc
import weakref

import pytest
import torch
import transformers
from tiny import PROMPTS, reference_classifier, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.constraints import Constraint
from dabexp.engine import Decoding
from dabexp.engine.prefix_tree import PrefixTree
from dabexp.experiment.config.resolvers import class_defaults
from dabexp.methods import DAB, BestOfN, Greedy
from dabexp.methods.caa import save_means
from dabexp.methods.common.steers import Steers
from dabexp.metrics import Kind, TextMetric
from dabexp.presets import shipped

HOTEL = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "a good book"},
    {"role": "user", "content": "The road"},
]


def tokenizer_of(name):
    return transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture
def model(models):
    return dabexp.Model(reference_lm(models.gpt2), tokenizer_of(models.gpt2))


@pytest.fixture
def gloomy(models):
    return c.classifier(models.roberta, label="negative")


def has_digit(prompt, continuation):
    return any(map(str.isdigit, continuation))


@pytest.mark.parametrize("kind", ["classifier", "keywords", "combined", "banned"])
def test_equal_settings_give_the_command_lines_texts(model, models, gloomy, small, kind):
    words = c.keywords(["ice cream", "mass"])
    constraint, overrides = {
        "classifier": (gloomy, ["task.target=negative"]),
        "keywords": (words, ["task=keywords", "task.keywords=[ice cream,mass]"]),
        "combined": (gloomy & words, ["task.target=negative", "constraint=combined", "task.keywords=[ice cream,mass]"]),
        "banned": (gloomy & c.forbid(["a", "the"]), ["task.target=negative", "task.forbidden=[a,the]"]),
    }[kind]
    stored = dabexp.run(*small, *overrides, "metrics=none", "method.steps=4", "seed=3").generations
    for source in (model, dabexp.Model.load(models.gpt2, precision="fp32")):
        rows = source.generate(
            PROMPTS, constraint, {"name": "dab", "steps": 4}, samples=2, length=6, seed=3, chat=False
        )
        columns = ["prompt", "continuation", "satisfied", "ended", "steps"]
        assert rows[columns].equals(stored[columns])


def test_it_writes_no_file_and_a_second_call_loads_nothing(model, gloomy, tmp_path, monkeypatch, forbid):
    monkeypatch.chdir(tmp_path)
    first = model.generate("Hi", gloomy, DAB(steps=2), length=4)
    forbid("dabexp.engine.language_model.load_weights", "dabexp.engine.classifier.load_weights")
    assert model.generate("Hi", gloomy, DAB(steps=2), length=4).equals(first)
    assert not list(tmp_path.iterdir())


def state_of(model):
    with torch.no_grad():
        logits = copy.deepcopy(model).eval()(torch.tensor([[5, 6, 7]])).logits
    weights = [(name, w.dtype, w.requires_grad, w.grad, w.tolist()) for name, w in model.named_parameters()]
    modules = [(type(part), part.training, len(part._forward_hooks)) for part in model.modules()]
    return weights, modules, logits.tolist(), model.config.to_dict(), model.config._attn_implementation


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_borrowed_models_are_the_same_after_every_method(models, tmp_path, dtype):
    lm = reference_lm(models.gpt2).to(dtype).train().requires_grad_()
    judge = reference_classifier(models.reward).train().requires_grad_()
    lm.transformer.h[0].eval().requires_grad_(False)
    before = state_of(lm), state_of(judge)
    model = dabexp.Model(lm, tokenizer_of(models.gpt2))
    constraint = c.classifier((judge, tokenizer_of(models.reward)))
    Steers(*torch.randn(2, 2, 32, 4)).save(tmp_path, locate(models.gpt2), ["no", "yes"])
    save_means(torch.randn(2, 2, 32), tmp_path, locate(models.gpt2), ["no", "yes"])
    extra = {name: {"instruction": "Go."} for name in ("prompt", "contrast")}
    extra["search"] = {"patience": 8}
    extra |= {name: {"steer": str(tmp_path), "label": "yes"} for name in ("lm_steer", "caa")}
    for name in shipped("method"):
        method = {"name": name} | extra.get(name, {}) | ({"steps": 3} if "steps" in class_defaults(name) else {})
        wanted = c.keywords(["mass"]) if name == "beam" else constraint
        with torch.inference_mode():
            rows = [model.generate(PROMPTS[:2], wanted, method, length=4, samples=2) for _ in range(2)]
        assert rows[0].equals(rows[1]), f"dropout was on in {name}"
    with pytest.raises(ZeroDivisionError):
        model.generate("Hi", c.function(lambda prompt, continuation: 1 / 0), "sample")
    assert (state_of(lm), state_of(judge)) == before


def test_a_model_trained_between_calls_is_read_anew_and_a_dropped_one_is_freed(models, gloomy):
    lm, tokenizer = reference_lm(models.gpt2), tokenizer_of(models.gpt2)
    model = dabexp.Model(lm, tokenizer)
    first = model.generate(PROMPTS, gloomy, DAB(steps=3), length=6)
    lm.lm_head.weight.data += torch.randn(lm.lm_head.weight.shape, generator=torch.Generator().manual_seed(0))
    second = model.generate(PROMPTS, gloomy, DAB(steps=3), length=6)
    assert not second.equals(first)
    assert second.equals(dabexp.Model(lm, tokenizer).generate(PROMPTS, gloomy, DAB(steps=3), length=6))
    alive = weakref.ref(lm)
    del lm, model
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("method", ["search", "dab"])
def test_a_replys_cache_is_freed_when_the_call_returns(model, gloomy, method, monkeypatch):
    trees, add = weakref.WeakSet(), PrefixTree.add
    monkeypatch.setattr(PrefixTree, "add", lambda tree, contexts: trees.add(tree) or add(tree, contexts))
    gc.disable()
    try:
        reply = model.write("Hi", gloomy & c.keywords(["book"]), method=method, max_tokens=6)
        assert reply.text and not trees
    finally:
        gc.enable()


def test_a_loaded_classifier_scores_as_its_name_does(model, models, gloomy):
    pair = c.classifier((reference_classifier(models.roberta), tokenizer_of(models.roberta)), label=0)
    named, loaded = (model.generate(PROMPTS, classifier, DAB(steps=3), length=5) for classifier in (gloomy, pair))
    assert named["continuation"].equals(loaded["continuation"])
    assert named["satisfied"].equals(named["constraint_score"] > 0)


class Longest(Constraint):
    def score(self, drafts):
        return torch.tensor(list(map(len, drafts.texts)))

    def satisfied(self, drafts):
        return self.score(drafts) > 12


@pytest.mark.parametrize("method", ["dab", "dab_fast", "bolt", "cold", "mucola", "lm_steer"])
def test_a_method_that_needs_more_is_refused_with_those_that_fit(model, gloomy, method):
    for constraint in (c.function(has_digit), Longest(), gloomy & Longest()):
        with pytest.raises(dabexp.UserError, match=f"method={method} cannot serve") as refusal:
            model.generate("Hi", constraint, method)
        fitting = str(refusal.value).partition("These can: ")[2].rstrip(".").split(", ")
        assert "best_of_n" in fitting and method not in fitting


def test_score_and_satisfied_make_a_constraint_and_a_class_makes_a_metric(model, gloomy):
    class Letters(TextMetric):
        kinds = {"letters": Kind("Letters")}  # noqa: RUF012

        def measure(self, texts):
            return {"letters": [len(text.continuation) for text in texts]}

    rows = model.generate(PROMPTS, Longest(), "best_of_n", [Letters(), "distinct_2"], length=6)
    assert rows["letters"].equals(rows["constraint_score"]) and "distinct_2" in rows
    assert len(model.generate("Hi", Longest() & gloomy, DAB(steps=2, proposal="uniform"), samples=3, length=4)) == 3


def test_a_conversation_is_read_whole_with_a_chats_defaults(model, monkeypatch):
    seen = []

    class Watching(BestOfN):
        def generate(self, engine, constraint, chains):
            seen.append((engine.vocabulary.spell(next(iter(chains)).context), engine.decoding))
            return super().generate(engine, constraint, chains)

    rows = model.generate([HOTEL], method=Watching(top_k=None), samples=12, system="Be brief")
    context, decoding = seen[0]
    assert context == "[system] Be brief\n[user] Hi\n[assistant] a good book\n[user] The road\n[assistant]"
    assert (decoding.stop, decoding.banned) == ("eos", ["eos"]) and decoding.length > 50
    assert list(rows["ended"]) == [len(tokens) < decoding.length for tokens in rows["tokens"]]
    assert rows["ended"].nunique() == 2 and rows["messages"][0] == HOTEL and rows["prompt"][0] == "The road"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompts": []}, "no prompts"),
        ({"prompts": [None]}, "must be text"),
        ({"prompts": [HOTEL[:2]]}, "must end with a message of the role user"),
        ({"prompts": [[{"role": "user"}]]}, "message 1 has no column 'content'"),
        ({"prompts": [HOTEL], "chat": False}, "needs chat=True"),
        ({"constraint": has_digit}, "is no constraint"),
        ({"constraint": c.function(lambda prompt, continuation: None)}, "must return a bool or a number"),
        ({"method": "dba"}, "Choose from"),
        ({"method": DAB}, "no name and no object"),
        ({"lenght": 3}, "no setting lenght"),
        ({"samples": 0}, "between 1 and"),
        ({"length": 500}, "exceed the limit of 128"),
    ],
)
def test_a_mistake_names_its_cause(model, arguments, message):
    with pytest.raises(dabexp.UserError, match=message):
        model.generate(**{"prompts": "Hi", "method": "greedy"} | arguments)


def test_what_is_no_language_model_is_refused(models):
    for arguments in ((models.gpt2, None), (reference_classifier(models.reward), tokenizer_of(models.reward))):
        with pytest.raises(dabexp.UserError, match=r"Model\.load|not a causal"):
            dabexp.Model(*arguments)


def test_write_generate_and_a_run_treat_a_chat_model_alike(model, small):
    seen = []
    overrides = [word for word in small if not word.startswith(("model.chat", "task.prompts", "metrics"))]
    with pytest.MonkeyPatch.context() as patch:

        def watch(method, engine, constraint, chains, generate=Greedy.generate):
            seen.append((engine.vocabulary.spell(chains[0].context), engine.decoding))
            return generate(method, engine, constraint, chains)

        patch.setattr(Greedy, "generate", watch)
        model.write("Hi", c.keywords(["book"]), "greedy", max_tokens=6)
        model.generate("Hi", c.keywords(["book"]), "greedy", length=6)
        dabexp.run(*overrides, "prompt=Hi", "task=keywords", "task.keywords=book", "method=greedy", "metrics=none")
    assert seen == 3 * [("[user] Hi\n[assistant]", Decoding(6, "eos", repetition_penalty=1.0, banned=["eos"]))]
