import pytest

from dabexp.documents import MAX_DOCUMENT, parse_document, parse_texts, read_document
from dabexp.errors import UserError


@pytest.mark.parametrize("word", ["Yes", "no", "off", "007", "+44", "0x1F", "1_000", "2024-01-01", "12:30", "=", "<<"])
def test_a_word_stays_as_typed_as_a_value_and_as_a_key(word):
    assert parse_document(f"{word}: {word}", "file") == {word: word}


def test_what_json_has_keeps_its_type_but_in_a_key():
    parsed = parse_document("1: [12, -0.5, 1e3, true, null]\nnull:", "file")
    assert repr(parsed) == repr({"1": [12, -0.5, 1000.0, True, None], "null": None})


def test_a_list_of_texts_has_no_other_type():
    assert parse_texts("[true, 1.50, [null, 'a, b']]", "cell") == ["true", "1.50", ["null", "a, b"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: &list [1]\nb: *list", "line 1: aliases are not read"),
        ("a: *word", "needs quotes"),
        ("a: 1\nb: {1: x, '1': y}", "line 2: found duplicate key"),
        ("[a]: 1", "expected a scalar"),
        ("a: !!python/name:os.getcwd ''", "could not determine a constructor"),
        ("a: !!bool maybe", "does not read as YAML"),
        ("a: 1\n---\nb: 2", "another document"),
        ("a:\n\tb: 1", "line 2.*Indent with spaces"),
        ("- " * 5_000, "does not read as YAML"),
        ("a" * (MAX_DOCUMENT + 1), "over 1,000,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_yaml_names_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_document(text, "file")


def test_a_file_from_windows_is_read_and_a_key_that_stands_twice_is_refused(tmp_path):
    (path := tmp_path / "schema.JSON").write_bytes('\ufeff{\r\n\t"const": "é"\r\n}'.encode())
    assert read_document(path) == {"const": "é"}
    path.write_text('{"a": 1, "a": 2}')
    with pytest.raises(UserError, match="`a` stands twice"):
        read_document(path)
