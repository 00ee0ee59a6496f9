import numpy as np
import pytest

from dabexp.metrics.base import Text, compute
from dabexp.metrics.variety import Commonest, DistinctAcross
from dabexp.words import Keyword


def texts_of(*prompts, keywords=()):
    return [Text("The", text, unit, keywords) for unit, texts in enumerate(prompts) for text in texts]


def across(*prompts):
    return compute(DistinctAcross(), texts_of(*prompts))["distinct_2_across"]


def test_distinct_across_takes_one_text_from_each_prompt_at_a_time():
    prompts = ["a b c", "p q"], ["a b d e", "r s"], ["x y", "p q"]
    assert np.mean(across(*prompts)) == pytest.approx((5 / 6 + 2 / 3) / 2)
    assert np.mean(across(*(texts * 3 for texts in prompts))) == pytest.approx(np.mean(across(*prompts)))


def test_distinct_across_leaves_out_blanks_and_rounds_that_some_prompts_lack():
    assert across(["a b", "c d"], ["a b", "e f"], [""]) == [0.5, None, 0.5, None, None]
    assert across(["a b", "c d"]) == [None, None]


def test_the_commonest_phrase_and_word_are_counted_by_text_and_named():
    texts = texts_of([" was Terrible, and so on", "yes yes yes yes yes yes"], [" it was terrible and dull.", " "])
    assert compute(Commonest(), texts) == {"common_phrase": [1, 0, 1, None], "common_word": [1, 0, 1, None]}
    assert Commonest().findings(texts) == {"common_phrase": "was terrible and", "common_word": "terrible"}


def test_words_that_were_asked_for_are_not_the_commonest():
    keywords = (Keyword("planet", "planets"), "cup of tea")
    texts = texts_of([" cup of tea, cooking planets"], [" cooking planets: a cup of tea today"], keywords=keywords)
    assert Commonest("about cooking").findings(texts) == {"common_phrase": "a cup of", "common_word": "today"}
    assert Commonest().findings(texts)["common_word"] == "cooking"
