import pytest

from dabexp.errors import UserError
from dabexp.tasks import TaskConfig
from dabexp.tasks.topics import forbidden_words
from dabexp.tasks.units import load_units


def text_part(text):
    return {"type": "text", "text": text}


def unit_of(row, **task):
    (unit,) = load_units(TaskConfig(name="t", prompts=[row], **task), wants_keywords=True)
    return unit


def test_content_in_text_parts_is_read_as_its_text():
    messages = [
        {"role": "system", "content": [text_part("Be brief."), text_part("Be kind.")]},
        {"role": "assistant", "content": [], "tool_calls": [{"function": {"name": "look"}}]},
        {"role": "tool", "content": [text_part("rain")]},
        {"role": "user", "content": [text_part("Say hi.")]},
    ]
    contents = [message["content"] for message in unit_of(messages).messages]
    assert contents == ["Be brief.\nBe kind.", "", "rain", "Say hi."]


def test_another_part_is_refused_by_name():
    content = [text_part("What is this?"), {"type": "image_url", "image_url": {"url": "cat.png"}}]
    with pytest.raises(UserError, match="message 1 has a part of the type 'image_url'"):
        unit_of([{"role": "user", "content": content}])


@pytest.mark.parametrize("cell", ["true, 007", "[true, 007]", "['true', '007']", "true;007"])
def test_a_cell_of_keywords_holds_words(cell):
    assert unit_of({"prompt": "Hi", "keywords": cell}).keywords == ("true", "007")


def test_a_tasks_words_with_a_comma_are_not_taken_for_one_phrase():
    with pytest.raises(UserError, match=r'task.keywords is ambiguous. Write \["rain", "sun"\]'):
        unit_of("Hi", keywords="rain, sun")
    with pytest.raises(UserError, match=r"task\.forbidden is ambiguous"):
        forbidden_words(TaskConfig(name="t", forbidden="very, terrible"))
