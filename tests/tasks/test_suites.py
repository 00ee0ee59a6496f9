"""IFEval, COLLIE and the schemas: a text that keeps the rules made from a row passes the suite's own checker."""

import json
import random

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
# Rows in each suite's form, with a text that passes and one that does not.
COLLIE_ROWS = [
    ("c04", 12, "The cat sat.", "The cat slept."),
    (
        "c05",
        [11, ["sat", "by", "door"]],
        "The old cat sat on the mat by the red door.",
        "The cat sat on the old mat by the red door.",
    ),
    ("c06a", [4, 3], "The cat sat up.", "The cat sat down."),
    ("c07", ["garden", "cat"], "A cat crossed the garden.", "A dog crossed the garden."),
    ("c08", "It", "It rained. It poured. It stopped.", "It rained. We ran. It stopped."),
    ("c09", [2, "is", "of", "the"], "Rain fell. We ran home.", "Rain fell. We ran to the house."),
    ("c10", [2, 2, 4], "Rain fell. We ran home.", "Rain fell. We all ran home at once."),
    ("c11", [2, 3], "Cold rain fell. We ran home.", "Rain fell. We ran home."),
    ("c12", [2, ["fell", "home"]], "Rain fell. We ran home.", "Rain fell. We ran away."),
]
IFEVAL_ROWS = [
    ({"keywords:forbidden_words": {"forbidden_words": ["can"]}}, "A candle", "I can't"),
    ({"length_constraints:number_words": {"num_words": 4} | LESS}, "I do", "I don't know"),
    ({"length_constraints:number_paragraphs": {"num_paragraphs": 2}}, "Rain\n***\nSun", "Rain\n\nSun"),
    ({"detectable_format:number_bullet_lists": {"num_bullets": 2}}, "- rain\n- sun", "- rain\n- sun\n-snow"),
    ({"startend:quotation": {}, "startend:end_checker": {"end_phrase": "Bye."}}, '"Well. Bye."', '"Well." Bye.'),
    ({"detectable_format:title": {}, "punctuation:no_comma": {}}, "<<Rain>> It fell.", "<<Rain>> It fell, hard."),
]


@pytest.fixture
def nltk():
    try:
        pytest.importorskip("nltk").data.find("tokenizers/punkt_tab")
    except LookupError:
        pytest.skip("needs NLTK's sentence model: python -m nltk.downloader punkt_tab")


def assert_implied(rules, passes, texts, engine):
    rule, (chain,) = joined(read_rules(rules, "row")).build(engine, ()), engine.chains("", 1)
    passing = [text for text in texts if holds(rule, chain, text)]
    assert passing and [text for text in passing if not passes(text)] == []


@pytest.fixture(scope="module")
def engine(models):
    return tiny.engine_for(models.gpt2)


@pytest.mark.parametrize(("name", "arguments", "pieces"), INSTRUCTIONS, ids=[name for name, *_ in INSTRUCTIONS])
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


@pytest.mark.parametrize(("kind", "targets"), TASKS, ids=[kind for kind, _ in TASKS])
def test_a_tasks_rules_imply_the_checker(kind, targets, engine, nltk):
    row, rng = {"kind": kind, "targets": targets}, random.Random(0)
    pieces = [*PROSE, *MARKS, " isn't", " it's", " a", "\u2019s", "\u2014", *[" sat"] * 60, *[" can"] * 9]
    pieces += [" sat. It sat"] * 30 * (kind >= "c08")
    sizes = (9, 11) if kind == "c05" else (2, 7)
    texts = ["It" + "".join(rng.choices(pieces, k=rng.randint(*sizes))) + "." for _ in range(TEXTS)]
    assert_implied(collie.rules_of(Record("row", row)), lambda text: checkers.passes_collie(row, text), texts, engine)


def rules_of_row(row, suite):
    (unit,) = load_units(TaskConfig(suite, [{"prompt": "Hi"} | row], suite=suite))
    return read_rules(json.loads(unit.rules), unit.where)


def kept(rules, texts, engine):
    require_compatible(rules)
    rule, (chain,) = joined(rules).build(engine, ()), engine.chains("", 1)
    return [holds(rule, chain, text) for text in texts]


@pytest.mark.parametrize(("kind", "targets", "good", "bad"), COLLIE_ROWS, ids=[row[0] for row in COLLIE_ROWS])
def test_a_collie_rows_rules_tell_a_good_text_from_a_bad_one(kind, targets, good, bad, engine):
    assert kept(rules_of_row({"kind": kind, "targets": targets}, "collie"), [good, bad], engine) == [True, False]


def test_collies_checker_agrees(nltk):
    for kind, targets, good, bad in COLLIE_ROWS:
        row = {"kind": kind, "targets": targets}
        assert [checkers.passes_collie(row, text) for text in (good, bad)] == [True, False], kind


def ifeval_row(instructions):
    return {"instruction_id_list": list(instructions), "kwargs": list(instructions.values())}


@pytest.mark.parametrize(("instructions", "good", "bad"), IFEVAL_ROWS, ids=[" ".join(row[0]) for row in IFEVAL_ROWS])
def test_an_ifeval_rows_rules_tell_a_good_text_from_a_bad_one(instructions, good, bad, engine):
    assert kept(rules_of_row(ifeval_row(instructions), "ifeval"), [good, bad], engine) == [True, False]


def test_every_instruction_gives_rules_that_agree():
    for name, arguments, _ in INSTRUCTIONS:
        rules = rules_of_row(ifeval_row({name: arguments}), "ifeval")
        require_compatible(rules)
        assert len(rules) > 1, name  # the first only asks for a word


def test_a_request_to_repeat_what_it_forbids_is_refused():
    row = ifeval_row({"combination:repeat_prompt": {"prompt_to_repeat": "Hi, you"}, "punctuation:no_comma": {}})
    with pytest.raises(UserError, match="Hi, you"):
        require_compatible(rules_of_row(row, "ifeval"))


def test_a_row_that_asks_for_a_language_is_left_out_unless_asked_for(tmp_path):
    rows = [ifeval_row({ifeval.LANGUAGE: {"language": "fr"}}), ifeval_row({"punctuation:no_comma": {"keyword": None}})]
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(json.dumps(row | {"prompt": str(index)}) for index, row in enumerate(rows)))
    for languages, prompts in [(None, ["1"]), (True, ["0", "1"])]:
        units = load_units(TaskConfig("ifeval", str(path), suite="ifeval", languages=languages))
        assert [unit.prompt for unit in units] == prompts


def test_the_model_reads_a_subject_in_the_rules_place():
    rows = [{"kind": "c07", "targets": ["the", "garden"], "prompt": "Use them."}, {"kind": "c10", "targets": [3, 4, 9]}]
    units = load_units(TaskConfig("collie", rows, suite="collie", subjects=True))
    assert [unit.prompt for unit in units] == [
        "Write one sentence about garden.",
        "Write a short paragraph about a city at night.",
    ]


def test_the_schemas_experiment_runs_search_and_its_controls(cli, models, tmp_path):
    schemas = [{"enum": [[1], [2]]}, {"$ref": "other.json"}]
    (tmp_path / "schemas.jsonl").write_text(
        "\n".join(json.dumps({"schema": schema, "prompt": "Hi"}) for schema in schemas)
    )
    code, _, errors = cli("-m", "experiment=schemas", f"model.name={models.gpt2}", "task.length=12", "report=false")
    assert code == 0, errors
    passes = {}
    for path in tmp_path.rglob("scores.jsonl"):
        method = json.loads(path.with_name("run.json").read_text())["settings"]["method"]
        rows = map(json.loads, path.read_text().splitlines())
        found = [value for row in rows for key, value in row.items() if key.startswith("passes")]
        passes[method["name"], method.get("masked")] = found
    kept, missed = [1, 0], [0, 0]  # the refused schema counts as a failure
    assert passes == {
        ("search", None): kept,
        ("sample", None): missed,
        ("best_of_n", None): missed,
        ("sample", True): kept,
    }


def test_an_unknown_relation_is_not_taken_for_less_than():
    row = {"instruction_id_list": ["length_constraints:number_words"], "kwargs": [{"relation": "At least"}]}
    with pytest.raises(UserError, match="line 2: relation=At least is unknown"):
        ifeval.rules_of(Record("line 2", row))
