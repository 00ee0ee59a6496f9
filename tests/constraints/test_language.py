from dabexp.constraints.language import foreign_language, is_english
from dabexp.tasks.units import PROMPT_SETS


def test_no_shipped_prompt_counts_as_foreign():
    prompts = [line for path in PROMPT_SETS.glob("*.txt") for line in path.read_text().splitlines()]
    assert len(prompts) > 300 and not list(filter(foreign_language, prompts))


def test_a_dish_or_a_name_does_not_make_a_prompt_surely_foreign():
    assert not foreign_language("Describe crème brûlée.", surely=True)
    assert not foreign_language("Review Le Grand Hôtel.", surely=True)
    assert foreign_language("Donne ton avis sur ce film.", surely=True) == "fr"
    assert is_english("The film was dull and far too long.") and not is_english("Très mauvais.")
