from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

import numpy as np
import pytest

from dabexp.arguments import checked
from dabexp.errors import UserError


class Settings(TypedDict, total=False):
    weight: float | None
    mode: Literal["any", "all"]
    avoid: bool


@checked
def call(words: Sequence[str] = (), count: int = 0, **settings: Unpack[Settings]) -> list[str]:
    return list(words)


@pytest.mark.parametrize("words", [["a"], ("a",), {"a"}, {"a": 1}.keys(), np.array(["a"]), iter("a")], ids=type)
def test_any_collection_passes_for_a_list_and_arrives_whole(words):
    assert call(words) == ["a"]


def test_numpys_scalars_pass_and_an_int_passes_for_a_float():
    assert call(["a"], np.int64(1), weight=np.float32(0.5), avoid=np.True_) == call(["a"], weight=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wieght": 1}, "call has no setting wieght. Did you mean weight?"),
        ({"words": "ab"}, "words='ab' must be a list of str"),
        ({"words": ["a", 1]}, "must be a list of str"),
        ({"count": "3"}, "count='3' must be int"),
        ({"count": True}, "count=True must be int"),
        ({"count": np.float64(1.5)}, "must be int"),
        ({"weight": True}, "weight=True must be float or None"),
        ({"weight": "1"}, "must be float or None"),
        ({"avoid": 1}, "avoid=1 must be bool"),
        ({"mode": np.array(["any", "all"])}, "must be 'any' or 'all'"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        call(**arguments)
