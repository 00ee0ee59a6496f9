import pytest

from dabexp.errors import UserError
from dabexp.tasks.ratings import load_ratings


def ratings_of(tmp_path, *cells):
    (path := tmp_path / "rated.csv").write_text("prompt;continuation;rating\n" + "".join(f"Hi; a;{c}\n" for c in cells))
    return [rated.ratings for rated in load_ratings(str(path), "prompt", "rating", 9)]


def test_numbers_and_a_spreadsheets_booleans_are_numbers(tmp_path):
    assert ratings_of(tmp_path, "0.5", "TRUE", "", "no") == [[0.5], [1.0], [0.0]]


@pytest.mark.parametrize("cells", [("0,5", "1,5"), ("50%", "75%")])
def test_formatted_numbers_are_not_taken_for_labels(tmp_path, cells):
    with pytest.raises(UserError, match=r"line 2 has the rating .* with a decimal point"):
        ratings_of(tmp_path, *cells)
