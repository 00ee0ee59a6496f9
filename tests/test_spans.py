import pytest

from dabexp import spans


@pytest.mark.parametrize(
    ("unit", "found"),
    [
        ("words", ["Dr", "Li", "can't", "go", "Why", "Ice", "3.5", "kg", "雨", "水"]),
        ("sentences", ["Dr. Li can't go.", '"Why?"', "- Ice - 3.5 kg.", "雨水"]),
        ("lines", ['Dr. Li can\'t go. "Why?"', "- Ice - 3.5 kg.", "雨水"]),
        ("bullets", ["Ice - 3.5 kg."]),
        ("paragraphs", ['Dr. Li can\'t go. "Why?"', "- Ice - 3.5 kg.\n雨水"]),
    ],
)
def test_the_units_of_a_text(unit, found):
    assert spans.contents(unit, 'Dr. Li can\'t go. "Why?"\n\n- Ice - 3.5 kg.\n雨水\n') == found


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Der Tag der Deutschen Einheit ist am 3. Oktober.", "Das ist gut."]),
        ("de", ["Es ist Montag, 18. Oktober.", "Er kommt z. B. zum 3. Mal."]),
        ("de", ["Sie lebte im 18. und 19. Jahrhundert.", "Es war 1990.", "Er war 18.", "Dann ging er."]),
        ("en", ["Es ist am 18. Oktober.", "I am 18.", "That is young."]),
        ("fi", ["Se on 18. tammikuuta.", "Hyvä on."]),
        ("fr", ["M. Dupont est là.", "Oui !", "Il part."]),
        ("el", ["Τι κάνεις;", "Καλά."]),  # noqa: RUF001
    ],
)
def test_sentences_end_where_their_language_says_however_the_text_arrives(language, sentences):
    text, finished, last = " ".join(sentences), [], ""
    assert spans.contents("sentences", text, language) == sentences
    for character in text:
        *closed, last = spans.split("sentences", last + character, language)
        finished += closed
    assert [span.strip() for span in (*finished, last)] == sentences


@pytest.mark.parametrize(
    ("language", "text", "is_ended"),
    [
        ("de", "Es ist am 18.", False),
        ("de", "Montag, 18.", False),
        ("de", "Es war 1990.", True),
        ("en", "I am 18.", True),
    ],
)
def test_the_point_of_an_ordinal_ends_no_sentence(language, text, is_ended):
    assert spans.ends_sentence(text, language) == is_ended
