"""What it means for a text to hold a keyword."""

import pytest

from dabexp.words import holds_word


@pytest.mark.parametrize(
    ("prompt", "text", "keyword", "hit"),
    [
        ("", "私は東京に行きます", "東京", True),
        ("I", " don\u2019t know", "don't", True),
        ("I", " don't know", "don\u2019t", True),
        ("I", " can't go", "can", False),
        ("I can'", "t go", "t", False),
        ("", "रामायण", "राम", False),
        ("", "राम और सीता", "राम", True),
        ("He said", " 'can' twice", "can", True),
        ("It is", " 3.14", "14", False),
        ("Die", " STRASSE", "Straße", True),
    ],
)
def test_words_end_where_unicode_says(prompt, text, keyword, hit):
    assert holds_word(prompt, text, keyword) == hit
