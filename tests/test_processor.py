"""`dabexp.logits_processor`, inside transformers' own loops."""

import json
import re

import jsonschema
import pytest
import reciting
import tiny
import torch
import transformers

import dabexp
from dabexp import constraints as c

PATTERN = r"[A-Z]\d{2}(é|-x+)\."
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string"}, "n": {"type": "integer", "maximum": 9}},
    "required": ["a", "n"],
}
PROMPTS = ["Hi", "The president of the country"]
LOOPS = {
    "greedy": {"do_sample": False},
    "sampling": {"do_sample": True, "num_return_sequences": 2},
    "beams": {"do_sample": False, "num_beams": 3, "num_return_sequences": 2},
    "sampled beams": {"do_sample": True, "num_beams": 2},
}


@pytest.fixture(scope="module")
def lm(models):
    return tiny.reference_lm(models.gpt2)


@pytest.fixture(scope="module")
def tokenizer(models):
    return transformers.AutoTokenizer.from_pretrained(models.gpt2, padding_side="left", pad_token="<|endoftext|>")


@pytest.fixture
def generate(lm, tokenizer):
    def texts(processor, prompts=PROMPTS, max_new_tokens=20, **settings):
        torch.manual_seed(0)
        batch = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = lm.generate(
            **batch, logits_processor=processor, max_new_tokens=max_new_tokens, pad_token_id=0, **settings
        )
        return tokenizer.batch_decode(ids[:, batch.input_ids.shape[1] :], skip_special_tokens=True)

    return texts


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_it_keeps_a_pattern_on_each_call(loop, generate, tokenizer):
    processor = dabexp.logits_processor(c.regex(PATTERN), tokenizer, max_new_tokens=20)
    for prompts in (PROMPTS, PROMPTS, ["Hi there"]):
        assert all(re.fullmatch(PATTERN, text) for text in generate(processor, prompts, **loop))
        assert all(re.fullmatch(PATTERN, text) for text in generate([processor], prompts, **loop))


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_it_closes_a_schema_in_time(loop, generate, tokenizer):
    rule = c.json(SCHEMA, fields={"a": c.starts_with("Z")})
    for text in generate(dabexp.logits_processor(rule, tokenizer, max_new_tokens=20, top_k=6), **loop):
        jsonschema.validate(json.loads(text), SCHEMA)
        assert json.loads(text)["a"].startswith("Z")


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_it_keeps_out_what_the_model_would_write(loop, generate, tokenizer):
    word = re.findall(r"\b[a-z]{2,}\b", " ".join(generate(None, **loop)))[0]
    processor = dabexp.logits_processor(c.forbid([word], patterns=["o"]), tokenizer)
    assert not any(re.search(rf"\b{word}\b|o", text) for text in generate(processor, **loop))


def test_it_runs_in_a_pipeline(lm, tokenizer):
    pipe = transformers.pipeline("text-generation", lm, tokenizer=tokenizer, device="cpu")
    processor = dabexp.logits_processor(c.choice(["yes", "no"]), tokenizer)
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    for size, processors in ((1, processor), (1, [processor]), (2, processor)):
        found = pipe(chats, logits_processor=processors, max_new_tokens=6, batch_size=size)
        assert {texts[0]["generated_text"][-1]["content"] for texts in found} <= {"yes", "no"}


def test_a_classifier_lifts_the_likely_tokens_that_lean_its_way(models, tokenizer):
    engine = tiny.engine_for(models.gpt2)
    classifier = c.classifier(models.bert, "positive")
    leaning, scores = classifier.build(engine, ()).leaning, torch.zeros(1, len(tokenizer))
    best, second, worst = *leaning.topk(2).indices, leaning.argmin()
    scores[0, second] = -10
    changed = dabexp.logits_processor(classifier, tokenizer)(torch.tensor([[5]]), scores)[0]
    assert float(changed[best]) == pytest.approx(min(float(leaning[best]), 4) - 0.5, abs=1e-4)
    assert (changed[second], changed[worst] < 0) == (-10, True)


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        (c.keywords(["book"]), "keywords"),
        (c.regex("a") & c.ends_with("a"), "ends_with"),
        (c.json(SCHEMA, fields={"a": c.count("words", 3)}), "count"),
        (c.function(max), "function"),
    ],
)
def test_it_refuses_by_name_what_needs_a_step_back(rule, name, tokenizer):
    with pytest.raises(dabexp.UserError, match=f"cannot keep {name}"):
        dabexp.logits_processor(rule, tokenizer)


@pytest.fixture(scope="module")
def recite():
    lm, tokenizer = reciting.gpt2_pair(reciting.Reciter)

    def text(prompt, texts, rule, has_model=False, limit=20):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        lm.script, lm.prompt_length = reciting.Script(tokenizer, texts), ids.shape[1]
        processor = dabexp.logits_processor(rule, tokenizer, limit, model=lm if has_model else None)
        output = lm.generate(ids, logits_processor=processor, max_new_tokens=limit, use_cache=False)
        return tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True)

    return text


@pytest.mark.parametrize(("prompt", "has_model"), [("Repeat: The catfish swam past the catnip.", False), ("Hi", True)])
def test_a_ban_spares_longer_words(recite, prompt, has_model):
    text = "The catfish swam past the catnip."
    assert recite(prompt, [text], c.forbid(["cat"]), has_model) == text
    assert recite(prompt, [text, "The dog"], c.forbid(["cat"]), has_model, limit=2) == "The dog"


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("prompt", ["Hi", "Is it very good?"])
def test_a_ban_forces_no_longer_word(recite, prompt, has_model):
    texts = ["It is very good.", "It is good.", "It is verymuch."]
    assert recite(prompt, texts, c.forbid(["very"]), has_model) == "It is good."


def test_a_ban_sees_a_word_that_spans_the_join(recite):
    assert recite("No, it isn", ["'t so.", "t so."], c.forbid(["isn't"])) == "t so."


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_call_inherits_nothing_from_one_whose_output_is_its_prompt(lm, tokenizer, is_listed):
    processor = dabexp.logits_processor(c.starts_with("Z"), tokenizer, max_new_tokens=4 if is_listed else None)
    ids = tokenizer("Hi", return_tensors="pt").input_ids
    for _ in range(3):
        given = [processor] if is_listed else processor
        ids = lm.generate(ids, logits_processor=given, min_new_tokens=4, max_new_tokens=4, pad_token_id=0)
        assert tokenizer.decode(ids[0, -4:]).startswith("Z")


def test_a_model_that_is_none_is_refused(tokenizer):
    with pytest.raises(dabexp.UserError, match="causal language model"):
        dabexp.logits_processor(c.forbid(["a"]), tokenizer, model="gpt2")
