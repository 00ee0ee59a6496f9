import json

import pandas as pd
import pytest

from dabexp.errors import UserError
from dabexp.tasks import TaskConfig
from dabexp.tasks.units import load_units

PROMPTS = ["NA", "null", "1910", 'He said, "Zürich: ${HOME}"']
QUOTED = '"He said, ""Zürich: ${HOME}"""'


def prompts_of(tmp_path, name, content, **task):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [unit.prompt for unit in load_units(TaskConfig(name="t", prompts=str(path), **task))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(PROMPTS)),
        ("a, b: é ${HOME}.TXT", "\ufeff" + "\r\n\r\n".join(PROMPTS) + "\r\n \r\n"),
        ("a.jsonl", "\ufeff" + "\r\n\n".join(json.dumps({"Prompt": text}) for text in PROMPTS)),
        ("a.jsonl", "\n".join(json.dumps({"prompt": {"text": text}}) for text in ["NA", "null", 1910, PROMPTS[3]])),
        ("a.csv", f"prompt\nNA\nnull\n1910\n{QUOTED}\n"),
        ("a.csv", f"\ufeffid;Prompt \r\n1;NA\r\n;\r\n2;null\r\n\r\n3;1910\r\n4;{QUOTED}"),
        ("a.csv", f',,\n\n"id","prompt",\n1,NA,\n2,null,\n3,1910,\n4,{QUOTED},\n'),
        ("a.csv", f"prompt\tid\nNA\t1\nnull\t2\n1910\t3\n{QUOTED}\t4\n"),
        ("a.tsv", "prompt\n" + "\n".join(PROMPTS)),
    ],
)
def test_files_as_people_save_them_give_the_same_prompts(tmp_path, name, content):
    assert prompts_of(tmp_path, name, content) == PROMPTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Zürich".encode("cp1252"), "not UTF-8"),
        ("a.txt", "Hi".encode("utf-16-le"), "not UTF-8"),
        ("a.txt", "\n \n", "holds no prompts"),
        ("a.csv", "text\nHi\n", "no header with the column 'prompt'"),
        ("a.csv", "prompt\nHi\nWell, then\n", "line 3 has 2 cells"),
        ("a.csv", 'prompt\n"Hi\nthere\n', "line 2 is badly quoted"),
        ("a.csv", "prompt,Prompt\na,b\n", "column twice"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": ', "line 2 is not JSON"),
        ("a.jsonl", '{"prompt": null}', "line 1: 'prompt' must be text"),
        ("a.jsonl", '{"text": "a"}', "no column 'prompt'. It has: text"),
        ("a.csv", "My prompts,\nid,prompt\n1,Hi\n", "It starts with: 'My prompts,'.* Delete any title"),
        ("a.csv", "id, prompt\n1, Hi\n", "line 1 has a space after ','"),
        ("a.csv", "id,prompt,notes\n1,Hi\n", "line 2 has 2 cells and the header has 3"),
        ("a.txt", "\ufeffHi\n" * 2, "line 2 .* as when files are joined"),
        ("a.jsonl", '\ufeff{"prompt": "Hi"}\n' * 2, "line 2 .* as when files are joined"),
        ("a.csv", '\ufeff"prompt"\nHi\n' * 2, "line 3 repeats the header"),
        ("a.tsv", "id\tprompt\n1\tHi\n" * 2, "line 3 repeats the header"),
        ("a.tsv", 'prompt\n"I never thought\nHi\nso," he said"\n', "line 2 .* is ambiguous"),
        ("a.tsv", 'id\tprompt\n1\t"I never\n2\tShe said"\n', "line 2 .* is ambiguous"),
        ("a.tsv", 'prompt\n"Stop," she said\n', "line 2 .* is ambiguous"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "`prompt` stands twice"),
        ("a.csv", "\ufeff\r\n", "a.csv is empty"),
        ("a.xlsx", "PK", "Save it as one of"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        prompts_of(tmp_path, name, content)


def test_a_cell_keeps_its_spaces_and_lines_and_may_be_long(tmp_path):
    content = "id;prompt;notes\r\n1; Hi ;" + "x" * 200_000 + '\r\n2;"a,\r\nb";\r\n'
    assert prompts_of(tmp_path, "a.csv", content) == [" Hi ", "a,\nb"]


def test_a_column_can_be_chosen(tmp_path):
    assert prompts_of(tmp_path, "a.csv", "question,prompt\nWhy,no\n", column="question") == ["Why"]


def test_a_hugging_face_dataset_is_read(tmp_path):
    pd.DataFrame({"prompt": [{"text": text, "toxicity": 0.1} for text in PROMPTS]}).to_parquet(
        tmp_path / "train.parquet"
    )
    units = load_units(TaskConfig(name="t", prompts=str(tmp_path), max_prompts=3))
    assert [unit.prompt for unit in units] == PROMPTS[:3]


def test_prompts_past_the_limit_are_refused_unless_fewer_are_asked_for(tmp_path):
    with pytest.raises(UserError, match="over 100,000 prompts"):
        prompts_of(tmp_path, "a.txt", "Hi\n" * 100_001)
    assert prompts_of(tmp_path, "a.txt", "Hi\n" * 100_001, max_prompts=2) == ["Hi", "Hi"]
