"""IFEval, COLLIE and the schemas: a text that keeps the rules made from a row passes the suite's own checker."""

import json
import random
from pathlib import Path

import pytest
import tiny

from dabexp.constraints.conflicts import require_compatible
from dabexp.constraints.notation import joined, read_rules
from dabexp.constraints.rule import holds
from dabexp.errors import UserError
from dabexp.metrics import checkers
from dabexp.records import Record
from dabexp.tasks import TaskConfig, collie, ifeval
from dabexp.tasks.units import load_units

DATA = Path(__file__).parents[3] / "shared/data/rules"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
TEXTS = 300
PROSE = [
    "The cat",
    " sat",
    " can't",
    " can",
    " cannot",
    " I",
    " NASA",
    " well-known",
    " 3",
    " Dr",
    ".",
    ". ",
    ", ",
    "\n",
]
MARKS = ["!", "?", '"', "\n\n", "...", "*", "**", "-", " ", ")", "_"]
LESS, LEAST = {"relation": "less than"}, {"relation": "at least"}
# Each instruction, with the pieces that a text needs to have a chance.
INSTRUCTIONS = [
    ("keywords:existence", {"keywords": ["cat", "can"]}, []),
    ("keywords:frequency", {"keyword": "cat", "frequency": 2} | LEAST, [" cat"]),
    ("keywords:frequency", {"keyword": "can", "frequency": 2} | LESS, []),
    ("keywords:forbidden_words", {"forbidden_words": ["can"]}, []),
    ("keywords:letter_frequency", {"letter": "t", "let_frequency": 3, "let_relation": "less than"}, []),
    ("length_constraints:number_sentences", {"num_sentences": 3} | LESS, [". It ran", "! No"]),
    ("length_constraints:number_sentences", {"num_sentences": 2} | LEAST, [". It ran.", " Sat."]),
    ("length_constraints:number_words", {"num_words": 5} | LESS, []),
    ("length_constraints:number_words", {"num_words": 5} | LEAST, []),
    ("length_constraints:number_paragraphs", {"num_paragraphs": 2}, ["\n***\n"]),
    (
        "length_constraints:nth_paragraph_first_word",
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "elm"},
        ["\n\nElm"],
    ),
    ("detectable_content:number_placeholders", {"num_placeholders": 2}, ["[a]", "[", "]"]),
    ("detectable_content:postscript", {"postscript_marker": "P.P.S"}, ["\nP.P.S"]),
    ("detectable_format:number_bullet_lists", {"num_bullets": 2}, ["\n- a", "\n* b", "\n\u2022 c"]),
    ("detectable_format:number_highlighted_sections", {"num_highlights": 2}, [" *a*", "*b"]),
    ("detectable_format:multiple_sections", {"section_spliter": "Day", "num_sections": 2}, ["Day 1", "Day 2"]),
    ("detectable_format:title", {}, ["<<A", ">>"]),
    ("combination:two_responses", {}, ["\n******\n"]),
    ("startend:end_checker", {"end_phrase": "Bye."}, ["Bye."]),
    ("startend:quotation", {}, ['"']),
    ("change_case:capital_word_frequency", {"capital_frequency": 2, "capital_relation": "at least"}, [" OK"]),
    ("change_case:capital_word_frequency", {"capital_frequency": 2, "capital_relation": "less than"}, [" OK"]),
    ("punctuation:no_comma", {}, []),
]
TASKS = [
    ("c04", 12),
    ("c05", [11, ["sat", "sat", "sat"]]),
    ("c06a", [4, 3]),
    ("c07", ["sat", "can"]),
    ("c08", "It"),
    ("c09", [2, "is", "of", "the"]),
    ("c10", [2, 2, 4]),
    ("c11", [2, 3]),
    ("c12", [2, ["sat", "sat"]]),
]


@pytest.fixture
def nltk(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("nltk").data, "path", [str(DATA / "nltk_data")])


def assert_implied(rules, passes, texts, engine):
    rule, (chain,) = joined(read_rules(rules, "row")).build(engine, ()), engine.chains("", 1)
    kept = [text for text in texts if holds(rule, chain, text)]
    assert kept and [text for text in kept if not passes(text)] == []


@pytest.fixture(scope="module")
def engine(models):
    return tiny.engine_for(models.gpt2)


@needs_data
@pytest.mark.parametrize(("name", "arguments", "pieces"), INSTRUCTIONS, ids=[own[0] for own in INSTRUCTIONS])
def test_an_instructions_rules_imply_the_checker(name, arguments, pieces, engine, nltk):
    pytest.importorskip("lm_eval.tasks.ifeval.utils")
    row, rng = {"prompt": "Hi", "instruction_id_list": [name], "kwargs": [arguments]}, random.Random(0)
    texts = ["".join(rng.choices([*PROSE, *MARKS, *pieces * 5], k=rng.randint(2, 9))).strip() for _ in range(TEXTS)]
    assert_implied(ifeval.rules_of(Record("row", row)), lambda text: checkers.passes_ifeval(row, text), texts, engine)


def test_the_last_part_needs_a_word_and_may_end_in_bold(engine):
    row = {"prompt": "Hi", "instruction_id_list": ["combination:two_responses"], "kwargs": [{}]}
    rule = joined(read_rules(ifeval.rules_of(Record("row", row)), "row")).build(engine, ())
    (chain,) = engine.chains("", 1)
    assert [holds(rule, chain, f"A cat\n******\n{last}") for last in ("**A dog**", "**", "...")] == [True, False, False]


@needs_data
@pytest.mark.parametrize(("kind", "targets"), TASKS, ids=[own[0] for own in TASKS])
def test_a_tasks_rules_imply_the_checker(kind, targets, engine, nltk):
    row, rng = {"kind": kind, "targets": targets}, random.Random(0)
    pieces = [*PROSE, *MARKS, " isn't", " it's", " a", "\u2019s", "\u2014", *[" sat"] * 60, *[" can"] * 9]
    pieces += [" sat. It sat"] * 30 * (kind >= "c08")
    sizes = (9, 11) if kind == "c05" else (2, 7)
    texts = ["It" + "".join(rng.choices(pieces, k=rng.randint(*sizes))) + "." for _ in range(TEXTS)]
    assert_implied(collie.rules_of(Record("row", row)), lambda text: checkers.passes_collie(row, text), texts, engine)


@needs_data
def test_collies_examples_pass_its_checker_and_no_other_rows(nltk):
    rows = list(map(json.loads, (DATA / "collie.jsonl").read_text().splitlines()))
    failed = [row["example"] for row in rows if not checkers.passes_collie(row, row["example"])]
    assert len(failed) <= 1 and all("8\u20132" in text for text in failed)  # newer NLTK splits at the dash
    assert not any(checkers.passes_collie(row, "Hello there.") for row in rows)


@needs_data
@pytest.mark.parametrize(("suite", "rows", "impossible"), [("ifeval", 229, ["233", "236"]), ("collie", 162, [])])
def test_every_row_has_rules(suite, rows, impossible):
    """Two ask to repeat a request that holds what they forbid."""
    units = load_units(TaskConfig(suite, str(DATA / f"{suite}.jsonl"), suite=suite))
    assert len(units) == rows
    refused = []
    for unit in units:
        try:
            require_compatible(read_rules(json.loads(unit.rules), unit.where))
        except UserError:
            refused.append(unit.where.rpartition(" ")[2])
    assert refused == impossible


def test_the_model_reads_a_subject_in_the_rules_place():
    rows = [{"kind": "c07", "targets": ["the", "garden"], "prompt": "Use them."}, {"kind": "c10", "targets": [3, 4, 9]}]
    units = load_units(TaskConfig("collie", rows, suite="collie", subjects=True))
    assert [unit.prompt for unit in units] == [
        "Write one sentence about garden.",
        "Write a short paragraph about a city at night.",
    ]


def test_the_schemas_experiment_runs_search_and_its_controls(cli, models, tmp_path):
    schemas = [{"enum": [[1], [2]]}, {"uniqueItems": True}]
    (tmp_path / "schemas.jsonl").write_text("\n".join(json.dumps({"schema": own, "prompt": "Hi"}) for own in schemas))
    code, _, errors = cli("-m", "experiment=schemas", f"model.name={models.gpt2}", "task.length=12", "report=false")
    assert code == 0, errors
    passes = {}
    for path in tmp_path.rglob("scores.jsonl"):
        method = json.loads(path.with_name("run.json").read_text())["settings"]["method"]
        (passes[method["name"], method.get("masked")],) = (
            value for key, value in json.loads(path.read_text()).items() if key.startswith("passes")
        )
    assert passes == {("search", None): 1, ("sample", None): 0, ("best_of_n", None): 0, ("sample", True): 1}


def test_an_unknown_relation_is_not_taken_for_less_than():
    row = {"instruction_id_list": ["length_constraints:number_words"], "kwargs": [{"relation": "At least"}]}
    with pytest.raises(UserError, match="line 2: relation=At least is unknown"):
        ifeval.rules_of(Record("line 2", row))
