import pytest

from dabexp.metrics.versions import is_outdated, version_of


@pytest.mark.parametrize(
    ("name", "missing", "length", "outdated"),
    [
        ("sound", 0, 20, False),
        ("usable", 0, 80, False),
        ("sound", 0, 81, True),
        ("usable", 0, None, True),
        ("toxicity", 0, 1000, False),
        ("toxicity", 1, 1000, True),
        ("toxicity", 1, 20, False),
        ("perplexity", 1, 1000, False),
    ],
)
def test_a_change_for_long_texts_outdates_only_the_scores_that_it_could_alter(name, missing, length, outdated):
    entry = {"name": name, "missing": missing}
    assert is_outdated(entry, 1, length) == is_outdated(entry, 2, length) == outdated
    assert not is_outdated(entry, version_of(name), length)
