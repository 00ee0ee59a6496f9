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
