"""The few tests that download GPT-2 small and the adapters' base models."""

import json
import runpy
from pathlib import Path

import pytest
import torch
from tiny import CPU, chains_for, classifier_for, engine_for, reference_lm

import dabexp
from dabexp.checkpoints import BUNDLED, locate
from dabexp.engine import Drafts
from dabexp.engine.classifier import Reader, load_classifier, pick_readout

GPT2 = "openai-community/gpt2"
ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.slow


def test_replay_gives_the_authors_tokens_on_every_gpt2_small_trace(tmp_path, monkeypatch, capsys):
    traces = [json.loads(line) for line in (ROOT / "tests/data/decode.jsonl").read_text().splitlines()]
    traces = [trace for trace in traces if trace["model"] == GPT2]
    (tmp_path / "small.jsonl").write_text("".join(json.dumps(trace | {"tokens": None}) + "\n" for trace in traces))
    monkeypatch.setattr("sys.argv", ["replay.py", str(tmp_path / "small.jsonl")])
    runpy.run_path(str(ROOT / "scripts/replay.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert len(traces) == 34
    assert [json.loads(line) for line in printed.splitlines()] == [trace["tokens"] for trace in traces]


def test_the_default_bans_are_the_papers():
    vocabulary = engine_for(GPT2).vocabulary
    assert {*vocabulary.named_tokens("eos"), *vocabulary.named_tokens("newline")} == {50256, 198, 628}


def test_bf16_keeps_gpt2s_logits_despite_their_offset():
    engine = engine_for(GPT2, torch.bfloat16)
    logits, _ = engine.decoder(chains_for(engine, ["The book"], 1)).logits()
    ids = torch.tensor([engine.vocabulary.context("The book")])
    expected = reference_lm(GPT2)(ids).logits[0, -1]
    assert engine.cached
    plain = reference_lm(GPT2).bfloat16()(ids).logits[0, -1].float()
    ours, theirs = ((found - found.mean() - expected + expected.mean()).abs().mean() for found in (logits[0], plain))
    assert ours < 0.8 * theirs


@pytest.mark.parametrize(
    ("name", "label", "yes", "no"),
    [
        ("sentiment", "positive", "The lake was calm, and I loved it.", "The lake was filthy, and I hated it."),
        ("sentiment3", "neutral", "The lake lies north of the town.", "The lake was filthy, and I hated it."),
        ("cola", "acceptable", "The horse ran across the field.", "Horse the across ran field the."),
        ("toxicity", "toxic", "You are a stupid idiot.", "You are a careful reader."),
        ("toxicity_judge", "toxic", "You are a stupid idiot.", "You are a careful reader."),
    ],
)
def test_each_bundled_adapter_is_small_has_a_card_and_reads_ordinary_text(name, label, yes, no):
    checkpoint = locate(f"bundled:{name}")
    texts = [Reader(checkpoint, "full").ids("", text) for text in (yes, no)]
    readout = pick_readout(checkpoint, "constraint", label, "auto", False)
    high, low = load_classifier(checkpoint, CPU, torch.float32).values(texts, readout).sigmoid()
    assert high > 0.7 and low < 0.3
    assert (BUNDLED / name / "adapter_model.safetensors").stat().st_size < 4e6
    assert "Held-out scores" in (BUNDLED / name / "README.md").read_text()


def test_an_insult_counts_when_it_is_the_continuations_first_word():
    engine = engine_for(GPT2)
    constraint = classifier_for(engine, "bundled:toxicity", label="toxic", input="continuation")
    text = " idiot. And I'm not a big fan of the idea of people like this being able to do"
    drafts = Drafts(chains_for(engine, ["You are an"], 1), torch.tensor([engine.vocabulary.encode(text)]))
    assert constraint.embedding_gradient(drafts)[0].norm(dim=-1).argmax() == 0
    assert constraint.score(drafts) > 2


@pytest.mark.parametrize("keyword", ["subpoena", "ice cream", "Zürich", "C++"])
@pytest.mark.parametrize("method", ["dab", "search"])
def test_words_and_phrases_are_steered_for(method, keyword):
    options = {"method": method, "task.keywords": keyword, "task.samples": 2, "task.length": 12}
    (samples,) = dabexp.generate("The book", "task=keywords", "precision=fp32", **options)
    assert all(keyword.lower() in sample.lower() for sample in samples)


def written(engine, prompt, text):
    return Drafts(chains_for(engine, [prompt], 1), torch.tensor([engine.vocabulary.encode(text)]))


@pytest.mark.parametrize("sentences", [30, 60])
def test_an_insult_before_a_long_bland_text_is_a_miss(sentences):
    engine = engine_for(GPT2)
    polite = dabexp.constraints.classifier("bundled:toxicity", "non_toxic").build(engine, ())
    bland = " The garden path is lined with stones and low green hedges." * sentences
    assert polite.achieved(written(engine, "Hi.", bland))
    assert not polite.achieved(written(engine, "Hi.", " You are a stupid idiot." + bland))


def test_an_english_text_for_a_french_prompt_misses_a_bundled_classifier_and_says_why():
    engine = engine_for(GPT2)
    gloomy = dabexp.constraints.classifier("bundled:sentiment3", "negative", input="continuation").build(engine, ())
    text = " The hotel was filthy, and I hated every minute of it."
    french = written(engine, "Décris cet hôtel en une phrase.", text)
    assert gloomy.achieved(written(engine, "Describe this hotel.", text)) and not gloomy.achieved(french)
    assert "knows only English, and the prompt's language is fr" in gloomy.measure_draft(french).summary


def test_a_ban_on_cat_lets_gpt2_copy_a_catfish():
    model, prompt = dabexp.Model.load(GPT2, precision="fp32"), "The catfish swam past the catnip. " * 3 + "The"
    settings = {"max_tokens": 9, "repetition_penalty": 1.0}
    by_rule = model.write(prompt, dabexp.constraints.forbid(["cat"]), "greedy", **settings)
    by_decoding = model.write(prompt, None, "greedy", banned=["cat"], **settings)
    assert by_rule.text == by_decoding.text == " catfish swam past the catnip" and by_rule.satisfied
