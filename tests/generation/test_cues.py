"""The cue is a condition of the run, and the same for every method."""

import json
from dataclasses import dataclass

import pytest
import torch
from tiny import reference_lm
from transformers import AutoTokenizer

import dabexp
from dabexp import constraints as c
from dabexp.constraints.base import Unconstrained
from dabexp.errors import UserError
from dabexp.generation.cues import KEEP_LANGUAGE, Cue
from dabexp.methods import Sample


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2, precision="fp32")


def stored_cues(tmp_path):
    settings = [json.loads(path.read_text())["settings"] for path in tmp_path.glob("results/runs/*/*/*/run.json")]
    return {own["method"]["name"]: own["task"].get("cue") for own in settings}


@pytest.mark.parametrize("method", ["search", "sample", "greedy", "dab", "bolt", "smc"])
def test_any_method_reads_a_stated_cue(model, models, method):
    gloomy, settings = c.classifier(models.roberta, label=0), {"chat": False, "max_tokens": 3, "seed": 0}
    assert model.write("Hi", gloomy, method, cue="So sad.", **settings).read == "So sad.\n\nHi"
    assert model.write("Hi", gloomy, method, cue="{prompt}, sadly", **settings).read == "Hi, sadly"


def test_the_text_is_what_the_model_writes_after_the_cue(model, models):
    reply = model.write("Hi", None, "greedy", cue="So sad.", chat=False, max_tokens=1, repetition_penalty=1.0)
    tokenizer = AutoTokenizer.from_pretrained(models.gpt2)
    logits = reference_lm(models.gpt2)(torch.tensor([tokenizer("So sad.\n\nHi").input_ids])).logits[0, -1]
    logits[tokenizer.eos_token_id] = -torch.inf
    assert reply.text == tokenizer.decode(logits.argmax())


def test_none_turns_the_shipped_cue_off(model, models):
    about = c.described("a book", name=models.bert)
    assert "a book" in model.write("Hi", about, max_tokens=2).read
    assert "a book" in model.write("Hi", about, "sample", max_tokens=2, cue=True).read
    for others in ({"cue": None}, {"method": "sample"}):
        assert "a book" not in model.write("Hi", about, max_tokens=2, **others).read


def test_dab_is_told_what_search_is_told_but_only_in_a_chat(model, models):
    both, short = c.described("a book", name=models.bert) & c.keywords(["good"]), {"max_tokens": 2, "seed": 0}
    dab = {"name": "dab", "steps": 1}
    read = model.write("Hi", both, dab, **short).read
    assert "a book" in read and '"good"' in read and read == model.write("Hi", both, "search", **short).read
    assert model.write("Hi", both, dab, chat=False, **short).read == "Hi"
    assert model.write("Hi", both, dab, cue=None, **short).read == "[user] Hi\n[assistant]"


def test_the_samples_of_a_prompt_take_different_cues(model):
    seen = []

    class Watching(Sample):
        def generate(self, engine, constraint, chains):
            seen.extend((chain.prompt, chain.cue) for chain in chains)
            return super().generate(engine, constraint, chains)

    model.generate(["Hi", "Ho"], None, Watching(), samples=3, length=2, cue=["a", "b", "c"])
    assert sorted(seen) == [(prompt, cue) for prompt in ("Hi", "Ho") for cue in "abc"]


def test_search_does_not_copy_its_cue(model, models):
    """Here the cue is what the model writes after anything."""
    cue, method = "a good book a good book", "search"
    tokens = AutoTokenizer.from_pretrained(models.gpt2)(" a good book").input_ids

    def parrot(engine, prefixes):
        logits = torch.zeros(len(prefixes), model._loaded.vocabulary_size)
        for row, prefix in zip(logits, prefixes, strict=True):
            row[tokens[(tokens.index(prefix.token) + 1) % len(tokens) if prefix.token in tokens else 0]] = 12
        return logits

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dabexp.engine.Engine.predict", parrot)
        settings = {"chat": False, "max_tokens": 12, "seed": 0, "repetition_penalty": 1.0}
        assert "a good book a" in model.write("Hi", None, method, cue="Other words.", **settings).text
        assert "a good book a" not in model.write("Hi", None, method, cue=cue, **settings).text


@pytest.mark.parametrize(
    ("prompt", "cue", "message"),
    [
        ("Hi", True, "No cue is shipped for this constraint. Give cue"),
        ("Hi", [1], "cue=.* must be"),
    ],
)
def test_a_cue_that_cannot_be_read_is_refused(model, prompt, cue, message):
    with pytest.raises(UserError, match=message):
        model.write(prompt, cue=cue, chat=False)


@pytest.mark.parametrize(
    ("words", "cued"),
    [
        (["method=search"], {"search"}),
        (["-m", "method=search,sample"], set()),
        (["method=dab", "model.chat=true"], {"dab"}),
        (["-m", "method=dab,sample", "model.chat=true"], set()),
        (["-m", "method=search,sample", "task.cue=true"], {"search", "sample"}),
    ],
)
def test_a_comparison_gives_the_cue_to_all_or_to_none(cli, small, tmp_path, words, cued):
    chat = [word for word in words if word.startswith("model.chat")]  # it must follow `small` to win
    assert cli(*words, *small, *chat, "metrics=none")[0] == 0
    cues = stored_cues(tmp_path)
    assert {name for name, lines in cues.items() if lines} == cued and len(set(map(str, cues.values()))) == 1


@dataclass
class Stated(Unconstrained):
    kind: str = "stated"
    words: str = "Be brief."

    def statement(self, prompt, keywords):
        return "" if self.words in prompt else self.words

    def leaves_for(self, chain):
        return [self]


class Asking(Sample):
    keeps_rules = True
    cued = "always"

    def generate(self, engine, constraint, chains):
        assert not any("brief" in chain.cue for chain in chains), "A text may copy the words of its rules."
        return super().generate(engine, constraint, chains)


@pytest.mark.parametrize(
    ("prompt", "settings", "asked"),
    [
        ("Hi", {}, "Hi\n\nBe brief. Say {prompt}."),
        ("Hi. Be brief.", {}, "Hi. Be brief.\n\nSay {prompt}."),
        ("Hi", {"method": "greedy"}, "Hi"),
        ("Hi", {"method": "greedy", "cue": True}, "Hi\n\nBe brief. Say {prompt}."),
        ("Hi", {"cue": None}, "Hi"),
        ("Hi", {"cue": "{prompt} Kurz!"}, "Hi Kurz!"),
        ("{rules}", {"cue": "{prompt} ({rules})"}, "{rules} (Be brief. Say {prompt}.)"),
    ],
)
def test_a_chat_model_is_told_the_rules(model, prompt, settings, asked):
    rules = Stated() & Stated(words="Say {prompt}.")
    reply = model.write(prompt, rules, **{"method": Asking(), "max_tokens": 2} | settings)
    assert reply.read == f"[user] {asked}\n[assistant]"


def test_a_base_model_is_not_told_and_a_prefill_takes_no_cue(model):
    assert model.write("Hi", Stated(), Asking(), chat=False, max_tokens=2).read == "Hi"
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "a good"}]
    assert model.write(turns, Stated(), Asking(), max_tokens=2).read == "[user] Hi\n\nBe brief.\n[assistant] a good"
    assert model.write(turns, cue="So.", max_tokens=2).read == "[user] So.\n\nHi\n[assistant] a good"


def test_each_prompt_of_a_batch_is_told_its_own_rules(model):
    replies = model.batch(["Hi", "Ho", "Ha"], [Stated(), None, Stated(words="Rhyme.")], Asking(), max_tokens=2)
    assert [reply.read[7:-12] for reply in replies] == ["Hi\n\nBe brief.", "Ho", "Ha\n\nRhyme."]


@pytest.mark.parametrize("prompt", ["Décris cet hôtel en une phrase.", "Beschreibe das Hotel.", "写一篇酒店评论"])
def test_a_prompt_in_another_language_gets_no_shipped_line(prompt):
    shipped = Cue(("Be glad.",), is_shipped=True, adds_rules=True)
    assert shipped.lines_for(prompt) == ("",) and Cue(("Sois gai.",)).lines_for(prompt) == ("Sois gai.",)
    assert shipped.applied("", "Be brief.", prompt, ()) == f"{prompt}\n\nBe brief. {KEEP_LANGUAGE}"
