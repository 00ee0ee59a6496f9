"""Prompts, messages and functions as programs really pass them."""

import json
import re
import traceback

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from tiny import reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.words import inflections

TEXTS = ["The road", "Hi"]
HI = {"role": "user", "content": "Hi"}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "look", "arguments": {"a": 1}}}]}
RESULT = {"role": "tool", "name": "look", "content": "rain"}


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2, precision="fp32")


def table(model, prompts, constraint=None, **settings):
    return model.generate(prompts, constraint, **{"method": "sample", "samples": 1, "length": 4} | settings)


def test_tables_arrays_and_files_give_the_rows_of_a_list(model, tmp_path):
    (path := tmp_path / "prompts.txt").write_text("\n".join(TEXTS))
    frame = pd.DataFrame({"prompt": TEXTS, "text": ["other", None], "role": "guest", 0: [1.5, None]}, index=[7, 3])
    given = [frame, frame["prompt"], np.array(TEXTS), datasets.Dataset.from_dict({"prompt": TEXTS}), path, iter(TEXTS)]
    expected = table(model, TEXTS, banned=[5], seed=1)
    for prompts in given:
        assert table(model, prompts, banned=np.array([5]), seed=np.int64(1)).equals(expected), type(prompts)
    own = pd.DataFrame({"prompt": TEXTS, "keywords": [np.array(["book"]), ["mass"]]})
    assert list(table(model, own, c.keywords(), length=8)["keywords"]) == [["book"], ["mass"]]
    assert c.keywords(np.array(["a", "b"]), forbidden=np.array(["c", "d"])) == c.keywords(
        ["a", "b"], forbidden=["c", "d"]
    )


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (pd.DataFrame({"question": TEXTS}), "no column 'prompt'. It has: question"),
        (pd.DataFrame({"prompt": ["Hi", None], "id": [1, 2]}), "prompt 2 has no column 'prompt'"),
        (pd.DataFrame([TEXTS], columns=["prompt", "prompt"]), "one name"),
        (pd.DataFrame({"prompt": []}), "no prompts"),
        (datasets.DatasetDict(test=datasets.Dataset.from_dict({"prompt": TEXTS})), "splits: test"),
        (b"Hi", "must be a string"),
        ([[HI, {"role": "asistant", "content": "Ho"}, HI]], "message 2: the role asistant is unknown"),
        ([[HI, CALL | {"tool_calls": [object()]}, HI]], "message 2: .* Give plain dicts"),
    ],
)
def test_what_cannot_be_read_names_its_cause(model, prompts, message):
    with pytest.raises(dabexp.UserError, match=message):
        table(model, prompts)


def test_a_missing_file_and_a_table_of_words_are_refused(model, tmp_path):
    with pytest.raises(dabexp.UserError, match="There is no file"):
        table(model, tmp_path / "none.txt")
    for make in (c.keywords, c.forbid, lambda words: c.keywords(forbidden=words)):
        with pytest.raises(dabexp.UserError, match="one column"):
            make(pd.DataFrame({"word": ["rain"]}))


def test_rows_with_messages_are_a_chat(model, tmp_path):
    (path := tmp_path / "chats.jsonl").write_text(json.dumps({"messages": [HI]}))
    rows, expected = [{"messages": [HI]}], table(model, [[HI]], chat=True)
    for prompts in (rows, rows[0], [{"prompt": [HI]}], pd.DataFrame(rows), datasets.Dataset.from_list(rows), path):
        assert table(model, prompts).equals(expected)


def test_tool_calls_reach_the_template(models):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.gpt2)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}{{ m.name }}:{{ m.content or '' }}{% if m.role == 'critic' %}!{% endif %}"
        "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %};{% endfor %}"
    )
    model = dabexp.Model(reference_lm(models.gpt2), tokenizer)
    turns = [HI, CALL, RESULT, {"role": "critic", "content": "No"}, HI]
    assert model.write(turns, max_tokens=2).read == tokenizer.apply_chat_template(turns, tokenize=False)
    assert table(model, [turns], metrics="distinct_1")["messages"][0] == [HI, CALL | {"content": ""}, *turns[2:]]
    with pytest.raises(dabexp.UserError, match="Follow a tool call with its result"):
        model.write([HI, CALL])


def chats(words):
    return [[HI], [{"role": "user", "content": "a " * words}]]


@pytest.mark.parametrize("method", ["greedy", "search"])
def test_a_short_chat_beside_a_long_one_gets_what_it_gets_alone(model, method):
    short, long = chats(100)
    both, alone = (table(model, prompts, method=method, length=None) for prompts in ([short, long], [short]))
    assert both["tokens"][0] == alone["tokens"][0] and len(both["tokens"][1]) < 28
    assert method == "search" or len(both["tokens"][0]) > 28


def test_a_run_of_unequal_rooms_is_found_by_its_stored_config(small, tmp_path, cli):
    (path := tmp_path / "chats.jsonl").write_text("\n".join(json.dumps({"messages": one}) for one in chats(75)))
    result = dabexp.run(
        *small, f"task.prompts={path}", "task.length=null", "model.chat=true", "method=greedy", "metrics=none"
    )
    assert result.generations["tokens"].map(len).max() > 30
    code, _, err = cli("--config-dir", result.folder, "--config-name", "config")
    assert code == 0 and list(result.folder.parent.iterdir()) == [result.folder], err


@pytest.mark.parametrize(
    ("value", "threshold", "passes"),
    [(0.01, None, True), (0, None, False), (-0.001, None, False), (0.01, 0.5, False), (-0.001, -0.001, True)],
)
def test_a_number_passes_above_0_or_from_its_threshold_on(model, value, threshold, passes):
    constraint = c.function(lambda prompt, text: np.array([value]), threshold=threshold)
    assert model.write("Hi", constraint, "greedy", max_tokens=2).satisfied == passes


def stops(prompt, text):
    return next(iter(()))


@pytest.mark.parametrize("method", ["sample", "search"])
def test_a_faulty_function_is_shown_by_its_line(model, method):
    for constraint in (c.function(stops), c.function(stops, prefix=True)):
        with pytest.raises(RuntimeError, match="function raised StopIteration") as raised:
            table(model, TEXTS, constraint, method=method)
        assert traceback.extract_tb(raised.value.__traceback__)[-1].line == "return next(iter(()))"
    for two in ((1, 2), np.ones(2), torch.ones(2)):
        with pytest.raises(dabexp.UserError, match=r"test_prompts.py, line \d+\) returned \[1"):
            table(model, TEXTS, c.function(lambda prompt, text, two=two: two), method=method)


def test_a_prefix_function_sees_a_reply_with_no_space_in_front(model):
    seen = []
    model.write("Hi", c.function(lambda prompt, text: True, lambda prompt, text: not seen.append(text)), max_tokens=3)
    assert seen and not any(text.startswith(" ") for text in seen)


@pytest.mark.parametrize(
    ("phrase", "right", "wrong"),
    [
        ("give up", "gave up", "give upped"),
        ("look forward to", "looked forward to", "look forwards to"),
        ("take care of", "took care of", "take cares of"),
        ("kick the bucket", "kicked the bucket", "kick the bucketed"),
        ("cup of tea", "cups of tea", "cup of teas"),
        ("ice cream", "ice creams", "iced cream"),
        ("the end", "the ends", "thes end"),
    ],
)
def test_a_phrase_is_inflected_at_its_head(phrase, right, wrong):
    assert right in inflections(phrase) and wrong not in inflections(phrase)


@pytest.mark.parametrize("name", ["prompt", "contrast"])
def test_every_instruction_fills_in_the_prompt(model, name):
    method = {"name": name, "instruction": "Use {keywords}: {prompt}! {prompt}"}
    reply = model.write("{keywords}", c.keywords(["book"]), method, chat=False, max_tokens=6)
    assert reply.read == "Use book: {keywords}! {keywords}"


def test_a_miss_names_the_rule_and_what_to_try(model, models, caplog, cli, small):
    table(model, TEXTS, c.classifier(models.roberta, 1, threshold=99) & c.keywords(["mass"]))
    said = "texts missed the constraint, which asks for a score of 99 or more from .*roberta"
    assert re.search(f"2 of 2 {said} and one of the keywords. Try another method.*a lower threshold", caplog.text)
    assert re.search(f"{said}. Try", cli(*small, "method=greedy", "constraint.threshold=99", "metrics=none")[1])


def test_content_may_be_a_list_of_text_parts(model):
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    begun = {"role": "assistant", "content": [{"type": "text", "text": "a good"}]}
    assert model.write(parts, max_tokens=4, seed=0) == model.write("Hi", max_tokens=4, seed=0)
    assert model.write([*parts, begun], max_tokens=2).read == "[user] Hi\n[assistant] a good"


def test_a_prompt_whose_rules_are_refused_counts_as_a_failure(small, tmp_path):
    rows = [{"schema": {"type": "null"}, "prompt": "Hi"}, {"schema": {"$ref": "#/nowhere"}, "prompt": "Hi"}]
    (path := tmp_path / "schemas.jsonl").write_text("\n".join(map(json.dumps, rows)))
    words = [word for word in small if not word.startswith(("metrics", "model.chat"))]
    with pytest.warns(UserWarning, match="It counts as a failure"):
        result = dabexp.run(*words, "task=schemas", f"task.prompts={path}", "task.samples=1", "task.length=12")
    kept, refused = result.generations.to_dict("records")
    assert kept["satisfied"] and kept["rules"] and result.metrics.set_index("name")["mean"]["passes"] == 0.5
    assert (refused["continuation"], refused["satisfied"], refused["missed"]) == ("", False, ["refused"])
    assert refused["drawn_tokens"] == 0 and "nowhere" in refused["refused"] and str(tmp_path) not in refused["refused"]
