"""`Model.write` and `Model.batch`, and what a reply holds."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import transformers
from tiny import reference_classifier, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.constraints.base import Unconstrained
from dabexp.engine import Drafts
from dabexp.generation.request import method_class
from dabexp.methods import BestOfN, Greedy, Sample, Samples
from dabexp.presets import shipped

HI = {"role": "user", "content": "Hi"}


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2, precision="fp32")


@pytest.fixture
def gloomy(models):
    return c.classifier(models.roberta, label="negative")


def test_a_reply_has_a_check_for_each_part_and_shows_what_was_read(model, gloomy):
    seen = []
    never = c.function(lambda prompt, text: seen.append(text) or False)
    reply = model.write("Hi", c.keywords(["book"], forbidden=["the"]) & never & gloomy, max_tokens=8, seed=0, cue=None)
    assert [check.name for check in reply.checks] == ["keywords", "forbidden", "function", "classifier"]
    assert [check.satisfied for check in reply.checks[:3]] == [True, True, False] and not reply.satisfied
    assert reply.checks[3].satisfied == (reply.checks[3].score >= 3)
    assert "book" in reply.text.lower() and reply.text in seen and all(text == text.lstrip() for text in seen)
    assert reply.read == "[user] Hi\n[assistant]"


def test_it_needs_no_constraint_and_only_a_seed_repeats_it(model):
    first = model.write("Hi", seed=1, max_tokens=12)
    assert first == model.write("Hi", seed=1, max_tokens=12) and first.satisfied and first.checks == []
    assert len({model.write("Hi", None, "sample", max_tokens=12).text for _ in range(3)}) > 1
    cold = {model.write("Hi", None, "sample", max_tokens=4, temperature=1e-4).text for _ in range(3)}
    assert cold == {model.write("Hi", None, "greedy", max_tokens=4).text}


def test_a_chat_has_no_repetition_penalty_and_the_room_that_is_left(model):
    class Watching(Sample):
        def generate(self, engine, constraint, chains):
            seen.append((engine.decoding.repetition_penalty, engine.length + len(next(iter(chains)).context)))
            return super().generate(engine, constraint, chains)

    seen = []
    assert model.write("Hi", None, Watching(), chat=False).read == "Hi"
    model.write("Hi", None, Watching())
    assert seen == [(1.2, 128), (1.0, 128)]


def test_a_last_message_of_the_assistant_is_continued(model, models):
    turns = [HI, {"role": "assistant", "content": "a good"}]
    reply = model.write(turns, None, "greedy", max_tokens=5)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.gpt2)
    ids = tokenizer.apply_chat_template(turns, continue_final_message=True, return_tensors="pt")["input_ids"]
    whole = reference_lm(models.gpt2).generate(ids, max_new_tokens=5, min_new_tokens=5, do_sample=False)
    assert reply.read + reply.text == tokenizer.decode(whole[0]) and reply.read.endswith("[assistant] a good")


@pytest.mark.parametrize("method", ["search", "sample", "dab"])
def test_a_stop_string_ends_the_text_and_the_checks_see_it_cut(model, models, method):
    settings = {"max_tokens": 16, "seed": 0, "chat": False}
    glad = c.classifier(models.roberta, label=1)
    reply = model.write("The road", glad, method, stop=["e", "ao"], **settings)
    assert reply.ended and "e" not in reply.text
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.roberta)
    logits = reference_classifier(models.roberta)(**tokenizer("The road" + reply.text, return_tensors="pt")).logits[0]
    assert reply.checks[0].score == pytest.approx((logits[1] - logits[0]).item(), abs=1e-3)


def test_a_stop_string_may_span_tokens(model):
    whole = model.write("Hi", None, "greedy", max_tokens=12).text
    stop = whole[len(whole) // 3 :][:14]
    assert model.write("Hi", None, "greedy", max_tokens=12, stop=stop).text == whole.partition(stop)[0]


def test_a_second_call_prepares_nothing_and_no_borrowed_model_is_kept_alive(models, monkeypatch):
    def pair(load, name):
        return load(name), transformers.AutoTokenizer.from_pretrained(name)

    lm, judge = pair(reference_lm, models.gpt2), pair(reference_classifier, models.roberta)
    model, glad = dabexp.Model(*lm), c.classifier(judge, label=1)
    first = model.write("Hi", glad, max_tokens=4, seed=0, chat=False)
    with monkeypatch.context() as patch:
        patch.setattr(type(glad), "_mean_gradient", lambda self: pytest.fail("The token bias was made again"))
        assert model.write("Hi", glad, max_tokens=4, seed=0, chat=False) == first
        with torch.no_grad():
            judge[0].classifier.out_proj.weight.neg_()
        with pytest.raises(pytest.fail.Exception):
            model.write("Hi", glad, max_tokens=4, seed=0, chat=False)
    other = dabexp.Model(*pair(reference_lm, models.gpt2))
    other.write("Hi", glad, max_tokens=2, chat=False)
    alive = weakref.ref(lm[0]), weakref.ref(judge[0])
    del lm, model
    gc.collect()
    assert alive[0]() is None
    del judge, glad
    gc.collect()
    assert alive[1]() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_token": 3}, "write has no setting max_token. Did you mean max_tokens"),
        ({"max_tokens": "3"}, "max_tokens='3' must be int"),
        ({"max_tokens": 0}, "max_tokens=0 must be between"),
        ({"max_tokens": 500}, "max_tokens=500 exceed the limit"),
        ({"seed": 1.5}, "seed=1.5 must be int"),
        ({"stop": [""]}, "none empty"),
        ({"stop": 3}, "stop=3 must be"),
        ({"temperature": -1}, "temperature=-1 must be"),
        ({"temperature": 1, "method": "dab"}, "does not draw its tokens at a temperature"),
        ({"method": {"name": "sample", "top_k": "all"}}, "top_k='all' must be int"),
        ({"method": {"name": "sample", "topk": 1}}, "no setting topk"),
        ({"prompt": ["Hi", "Ho"]}, "For several prompts, use batch"),
        ({"prompt": None}, "prompt must be a string"),
        ({"constraint": len}, "is no constraint"),
        (
            {"constraint": c.keywords(["book"]) & c.forbid(["Book"])},
            "'book' cannot be written under the forbidden words",
        ),
        ({"constraint": c.keywords(["book"]), "banned": ["book"]}, "'book' cannot be written under banned"),
        ({"constraint": c.keywords(["a b c d"]), "max_tokens": 2}, "need 5 tokens"),
        ({"repetition_penalty": 0}, "^repetition_penalty=0 must be"),
        ({"banned": [10**6]}, "^The banned 1000000 is not one token"),
    ],
)
def test_a_mistake_names_its_cause(model, arguments, message):
    with pytest.raises(dabexp.UserError, match=message) as raised:
        model.write(**{"prompt": "Hi"} | arguments)
    assert "task." not in str(raised.value) and "decoding." not in str(raised.value)


def test_a_method_may_name_its_needs_in_words(model, gloomy):
    class Leaner(Sample):
        needs = ("leaning",)

    assert model.write("Hi", gloomy, Leaner(), max_tokens=2).text
    with pytest.raises(dabexp.UserError, match="needs the constraint's leaning, which function lacks"):
        model.write("Hi", c.function(len), Leaner())
    Leaner.needs = ("laening",)
    with pytest.raises(dabexp.UserError, match="needs=laening is unknown"):
        model.write("Hi", gloomy, Leaner())


@pytest.mark.parametrize("name", shipped("method"))
def test_a_method_that_asks_for_logits_alone_leaves_the_model_alone(name):
    kind = method_class(name)
    source = Path(sys.modules[kind.__module__].__file__).read_text()
    assert kind.uses != "logits" or "engine.lm" not in source


@pytest.mark.slow
def test_it_imports_neither_hydra_nor_pandas(models):
    program = f"""
import sys, dabexp
both = dabexp.constraints.classifier({models.roberta!r}, "negative") & dabexp.constraints.keywords(["book"])
dabexp.Model.load({models.gpt2!r}).write("Hi", both, max_tokens=4)
print(sorted(sys.modules.keys() & {{"hydra", "omegaconf", "pandas", "dabexp.experiment"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.slow
def test_mypy_catches_a_wrong_keyword_or_type_in_a_users_program(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", "src")  # mypy cannot follow an editable install
    right = [
        "import dabexp",
        "from dabexp import constraints as c",
        "model = dabexp.Model.load('gpt2')",
        "text: str = model.write('Hi', c.classifier('a', 1, avoid=True) & c.keywords(['b']), stop='.', seed=0).text",
    ]
    wrong = [
        "model.write('Hi', max_token=3)",
        "model.write('Hi', max_tokens='3')",
        "model.write('Hi').checks[0].passed",
        "model.generate('Hi', samples=1.5)",
        "c.classifier('a', treshold=1)",
        "c.keywords(['a'], require='every')",
        "c.described('a', weight='heavy')",
        "c.function(len)",
    ]
    (tmp_path / "program.py").write_text("\n".join(right + wrong))
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    found = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=False).stdout
    lines = {int(line.split(":")[1]) for line in found.splitlines() if "program.py" in line and ": error:" in line}
    assert lines == set(range(len(right) + 1, len(right + wrong) + 1)), found


def test_the_order_of_two_parts_changes_only_that_of_the_checks(model, gloomy):
    forth, back = gloomy & c.keywords(["book"]), c.keywords(["book"]) & gloomy
    first, second = (
        model.write("Hi", both, {"name": "dab", "steps": 2}, max_tokens=8, seed=0) for both in (forth, back)
    )
    assert first.text == second.text and first.checks == second.checks[::-1]


def test_usage_and_the_reason_for_the_end(model, models):
    never = c.function(lambda prompt, text: False)
    cut = model.write("Hi", never, BestOfN(steps=3), max_tokens=2, seed=0, chat=False)
    tokens = len(transformers.AutoTokenizer.from_pretrained(models.gpt2)("Hi").input_ids)
    assert (cut.finish_reason, cut.ended) == ("length", False)
    assert (cut.usage.prompt_tokens, cut.usage.completion_tokens, cut.usage.dropped_tokens) == (tokens, 2, 4)
    stopped = model.write(
        "Hi", None, "greedy", max_tokens=12, stop=model.write("Hi", None, "greedy", max_tokens=3).text[1:]
    )
    assert (stopped.finish_reason, stopped.ended, stopped.usage.dropped_tokens) == ("stop", True, 0)


class Forcing(Greedy):
    """It writes "a good book", and says that a rule made it write "good"."""

    def generate(self, engine, constraint, chains):
        tokens = [*engine.vocabulary.encode("a good book"), *engine.vocabulary.end_tokens * engine.length]
        samples = Samples.of(Drafts(chains, torch.tensor([tokens[: engine.length]] * len(chains))), constraint)
        samples.forced, samples.truncated, samples.drawn = [[(3, 7)]], [True], [40]
        return samples


def test_a_reply_and_a_row_say_what_the_method_forced_cut_and_drew(model):
    reply = model.write("Hi", None, Forcing(), max_tokens=12)
    assert [reply.text[start:end] for start, end in reply.forced] == ["good"]
    assert (reply.finish_reason, reply.usage.drawn_tokens) == ("length", 40)
    (row,) = model.generate("Hi", None, Forcing(), length=12, samples=1).to_dict("records")
    assert [row["continuation"][start:end] for start, end in row["forced"]] == ["good"]
    assert (row["finish_reason"], row["ended"], row["drawn_tokens"]) == ("length", False, 40)


class Measured(Unconstrained):
    def leaves_for(self, chain):
        return [self]

    def measure(self, chain, text):
        return c.Measurement(len(text), (0, 160), f"{len(text)} characters, of at most 160")


def test_checks_have_values_and_names_of_their_own(model, models):
    glad = c.classifier(models.roberta, label=1, threshold=99)
    checks = model.write("Hi", Measured("count") & glad & Measured("count"), Forcing(), max_tokens=12).checks
    assert [check.name for check in checks] == ["count", "classifier", "count_2"]
    assert (checks[0].value, checks[0].target, checks[0].summary) == (11, (0, 160), "11 characters, of at most 160")
    assert checks[1].summary == f"a score of {checks[1].score:.2f} from roberta, of at least 99"


def test_the_command_prints_each_miss_and_says_that_the_limit_cut_the_reply(cli, models):
    rule = f"classifier: {{model: {models.roberta}, label: 1, threshold: 99}}"
    code, _, err = cli("write", "Hi", "--model", models.gpt2, "--rule", rule, "--max-tokens", 2, "--seed", 0)
    assert code == 1 and "classifier: a score of" in err and "of at least 99" in err and "Raise --max-tokens" in err


@pytest.mark.parametrize("keeps_rules", [True, False])
def test_a_batch_gives_each_prompt_its_replies_in_order(model, keeps_rules):
    batches = []

    class Watching(Sample):
        def generate(self, engine, constraint, chains):
            batches.append([chain.unit for chain in chains])
            return super().generate(engine, constraint, chains)

    Watching.keeps_rules = keeps_rules
    short, long = c.count("characters", max=2), c.count("characters", max=200)
    replies = model.batch(["Hi", [HI], "The road"], [short, None, long], Watching(), n=3, max_tokens=8, seed=0)
    assert [reply.read[7:-12] for reply in replies] == 6 * ["Hi"] + 3 * ["The road"]
    assert [[check.satisfied for check in reply.checks] for reply in replies] == 3 * [[False]] + 3 * [[]] + 3 * [[True]]
    assert len({reply.text for reply in replies}) == 9 and len(batches) == (1 if keeps_rules else 3)
    assert all(units == [unit for unit in dict.fromkeys(units) for _ in range(3)] for units in batches)


def test_a_batch_of_one_is_write_and_so_is_a_stream(model, gloomy):
    settings = {"max_tokens": 10, "seed": 0, "cue": None}
    reply = model.write("Hi", gloomy & c.forbid(["a"]), **settings)
    assert model.batch(["Hi"], gloomy & c.forbid(["a"]), **settings) == [reply]
    assert "".join(model.stream("Hi", gloomy & c.forbid(["a"]), **settings)) == reply.text
    assert model.batch([], gloomy) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompts": "Hi"}, "prompts must be a list"),
        ({"constraints": [None]}, "2 prompts and 1 constraints"),
        ({"prompts": ["Hi", 3]}, "prompt 2 must be a string"),
        ({"n": 0}, "n=0 must be between"),
        ({"n": "2"}, "n='2' must be int"),
    ],
)
def test_a_mistake_in_a_batch_names_its_cause(model, arguments, message):
    with pytest.raises(dabexp.UserError, match=message):
        model.batch(**{"prompts": ["Hi", "Ho"]} | arguments)
