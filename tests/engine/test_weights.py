import pytest
import torch
from tiny import engine_for

from dabexp.errors import UserError


@pytest.mark.parametrize("family", ["llama", "gemma"])
def test_int8_is_refused_outside_gpt2_and_the_refusal_points_to_llama_cpp(models, family):
    with pytest.raises(UserError, match=r"int8 serves GPT-2.*llama\.cpp"):
        engine_for(getattr(models, family), torch.int8)
