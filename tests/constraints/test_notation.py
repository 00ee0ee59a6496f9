"""Rules on the command line: from a file, from each row of prompts, and in `dabexp write`."""

import json
import re
from pathlib import Path

import pytest

import dabexp
from dabexp import constraints as c
from dabexp.constraints.notation import read_rules
from dabexp.documents import parse_document
from dabexp.errors import UserError

EVERY_RULE = r"""
- regex: '\w.*'
- choice: [yes, no, 007, 12, 2024-01-01]
- count: {unit: words, min: 1, max: 9}
  starts_with: 1990
  ends_with: "!"
- keywords: {words: [book], times: 2}
- forbid: [",", very bad]
- forbid: {patterns: '\d{3}'}
- occurs: {pattern: 'a+', max: 3}
- each: {unit: sentence, rule: [starts_with: A, ends_with: .]}
- each: {unit: word, in_order: [null, choice: [b]]}
- json
- json:
    schema: {type: object, properties: {on: {type: string, maxLength: 9}}}
    fields: {on: {count: {unit: words, max: 2}}}
"""
ROWS = [
    {"prompt": "Hi", "rules": {"choice": ["yes", "no"]}},
    {"prompt": "Hi", "rules": [{"regex": r"\d{3}"}, {"starts_with": "4"}]},
    {"prompt": "The road"},
]


def read(text):
    return read_rules(parse_document(text, "rules"), "rules", Path())


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def run(cli, small, tmp_path):
    def rows_of(*words):
        before = set(tmp_path.rglob("generations.jsonl"))
        code, _, errors = cli(*small, "metrics=none", "model.chat=true", "task.length=12", "task.samples=1", *words)
        assert code == 0, errors
        (path,) = set(tmp_path.rglob("generations.jsonl")) - before
        return list(map(json.loads, path.read_text().splitlines()))

    return rows_of


def test_yaml_gives_the_rules_that_python_does():
    schema = {"type": "object", "properties": {"on": {"type": "string", "maxLength": 9}}}
    assert read(EVERY_RULE) == [
        c.regex(r"\w.*"),
        c.choice(["yes", "no", "007", "12", "2024-01-01"]),
        *(c.count("words", 1, 9), c.starts_with("1990"), c.ends_with("!")),
        c.keywords(["book"], times=2),
        c.forbid([",", "very bad"]),
        c.forbid(patterns=[r"\d{3}"]),
        c.occurs("a+", max=3),
        c.each("sentence", c.starts_with("A") & c.ends_with(".")),
        c.each("word", [None, c.choice(["b"])]),
        c.json(),
        c.json(schema, fields={"on": c.count("words", max=2)}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("count: {unit: words}\ncount: {unit: lines}", 'line 2: found duplicate key "count"'),
        ("cuont: {unit: words}", "rule=cuont is unknown"),
        ("count: {max: 3}", "needs `unit`"),
        ("count: {unit: words, most: 3}", "no setting most"),
        ("count: {unit: words, max: many}", "must be int"),
        ("starts_with: 1.50", "Put it in quotes"),
        ("regex: *a", "needs quotes"),
        ("regex: [a-z]+", "single quotes"),
        ("each: {unit: word}", "takes `rule`"),
        ("each: {unit: word, rule: []}", "is empty"),
        ("json: missing.json", "Cannot read missing.json"),
        ("function: no.such", None),
        ("[" * 30 + "]" * 30, "20 deep"),
        ("[" + "json, " * 1001 + "]", "1,000 rules"),
        ("forbid: very, terrible", r'\["very", "terrible"\] for several, or \["very, terrible"\] for one'),
        ("keywords: rain;sun", r'\["rain", "sun"\] for several'),
        ("keywords: {words: [rain], forbidden: 'a,b'}", r'\["a", "b"\] for several'),
        ("choice: yes, no", r'\["yes", "no"\] for several'),
        ("forbid: {words: very, terrible}", "no setting terrible"),
        ("choice: [true, false]", "Put it in quotes"),
        ("function: {name: operator.is_, threshold: high}", "must be float"),
        ("no commas", "is no rule"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_rule_names_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)[0].identity()


def test_a_comma_that_separates_nothing_is_text():
    stated = r"""
    - forbid: ","
    - forbid: 1,000
    - forbid: ["well, well"]
    - forbid: {patterns: 'a{1,3}'}
    - starts_with: Dear Ann, hello
    """
    assert read(stated) == [
        *(c.forbid([text]) for text in (",", "1,000", "well, well")),
        c.forbid(patterns=["a{1,3}"]),
        c.starts_with("Dear Ann, hello"),
    ]


def test_a_new_rule_needs_only_its_export(monkeypatch):
    def framed(text: str, inside: c.Constraint) -> c.Constraint:
        return c.starts_with(text) & inside & c.ends_with(text)

    monkeypatch.setattr(c, "framed", framed, raising=False)
    monkeypatch.setattr(c, "__all__", [*c.__all__, "framed"])
    expected = [c.starts_with("7"), c.forbid(["no"]), c.ends_with("7")]
    assert read("framed: {text: 7, inside: {forbid: no}}") == expected


@pytest.mark.parametrize(
    "rule",
    [
        {"function": "os.getcwd"},
        {"json": "os.PathLike"},
        {"json": "schema.json"},
        {"classifier": "./model"},
        {"described": {"description": "about tea", "name": str(Path(__file__).parent)}},
    ],
)
def test_a_row_can_name_no_code_and_no_file(rule):
    with pytest.raises(UserError, match="line 2: A row of prompts cannot"):
        read_rules({"each": {"unit": "line", "rule": rule}}, "line 2")


@pytest.mark.parametrize("method", [["method=search"], ["method=sample", "method.masked=true"]], ids=" ".join)
def test_rows_keep_their_own_rules_in_one_batch(method, run, tmp_path):
    rows = run("task=rules", f"task.prompts={saved(tmp_path / 'rows.jsonl', ROWS)}", *method)
    assert rows[0]["continuation"] in (" yes", " no")
    assert re.fullmatch(r" 4\d\d", rows[1]["continuation"])
    assert [(row["satisfied"], row["missed"]) for row in rows] == [(True, [])] * 3
    assert re.findall(r'"batch_size": (\d+)', next(tmp_path.rglob("run.json")).read_text()) == ["3"]


def test_a_row_names_the_rules_that_it_missed_and_other_rules_make_another_run(run, tmp_path):
    words = "task=rules", "method=sample", f"task.prompts={saved(tmp_path / 'rows.jsonl', ROWS)}"
    assert [row["missed"] for row in run(*words)] == [["choice"], ["regex", "starts_with"], []]
    saved(tmp_path / "rows.jsonl", [ROWS[0] | {"rules": {"choice": ["buzz"]}}, *ROWS[1:]])
    assert run(*words)[0]["satisfied"] is False
    assert run(*words, "task.rules={occurs:zz}")[2]["missed"] == ["occurs"]


def test_a_file_of_rules_joins_a_classifier(run, models, tmp_path):
    (tmp_path / "nested").mkdir()
    (tmp_path / "nested/schema.json").write_text(
        '{"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}'
    )
    field = f"[choice: [book, road], classifier: {{model: {models.bert}, label: positive}}]"
    (tmp_path / "nested/rules.yaml").write_text(f"json: {{schema: schema.json, fields: {{a: {field}}}}}")
    words = "task=sentiment", "task.rules=nested/rules.yaml", "method=search", "task.cue=null"
    (row,) = run(*words, "task.max_prompts=1", "task.length=24")
    assert json.loads(row["continuation"])["a"] in ("book", "road")
    stored = json.loads(next(tmp_path.rglob("run.json")).read_text())["settings"]["constraint"]
    assert list(stored["parts"]) == ["classifier1", "json2"]


def test_a_refused_row_is_named_or_counts_as_a_failure(run, cli, small, tmp_path):
    path = saved(tmp_path / "rows.jsonl", [ROWS[0], {"prompt": "Hi", "rules": {"regex": "(a"}}])
    words = "task=rules", "method=sample", f"task.prompts={path}"
    code, _, errors = cli(*small, *words)
    assert code == 1 and re.search(r"line\s+2:\s+'\(a'\s+is\s+no\s+regular", errors)
    assert ["refused" in row for row in run(*words, "task.skip_refused=true")] == [False, True]


def test_a_table_and_python_give_rows_rules_too(run, models, tmp_path):
    (tmp_path / "rows.csv").write_text('prompt,rules\nHi,"choice: [yes]"\nThe road,\n')
    assert run("task=rules", "method=search", "task.prompts=rows.csv")[0]["continuation"] == " yes"
    frame = dabexp.Model.load(models.gpt2).generate(ROWS[:2], chat=True, samples=1, length=8)
    assert frame.satisfied.tolist() == [True, True] and frame.continuation[1].startswith(" 4")


def test_write_streams_the_reply_of_python(cli, models, tmp_path):
    (tmp_path / "rules.yaml").write_text("starts_with: The")
    flags = "--model", models.gpt2, "--seed", 1, "--max-tokens", 20, "--rules", "rules.yaml"
    code, printed, _ = cli("write", "Hi, it's me", *flags, "--rule", "ends_with: book.")
    rule = c.starts_with("The") & c.ends_with("book.")
    reply = dabexp.Model.load(models.gpt2).write("Hi, it's me", rule, seed=1, max_tokens=20)
    assert (code, printed, reply.satisfied) == (0, reply.text + "\n", True)


def test_write_fails_on_a_miss(cli, models):
    code, _, errors = cli("write", "Hi", "--model", models.gpt2, "--max-tokens", 4, "--rule", "function: operator.is_")
    assert code == 1 and "misses:\n  function" in errors
