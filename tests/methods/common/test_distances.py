import torch
from tiny import reference_lm
from torch.utils._python_dispatch import TorchDispatchMode

from dabexp.checkpoints import locate
from dabexp.engine.language_model import LanguageModel
from dabexp.methods.common.distances import Distances


class LargestFp64(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            self.numbers = max(self.numbers, result.numel())
        return result


def test_off_the_cpu_the_fp64_memory_of_norms_does_not_grow_with_the_batch(models):
    distances = Distances(LanguageModel(reference_lm(models.gpt2).to("meta"), locate(models.gpt2)))

    def largest(rows):
        with LargestFp64() as watched:
            assert distances.norms(torch.zeros(rows, 20, dtype=torch.long, device="meta")).shape == (rows, 20)
        return watched.numbers

    assert 0 < largest(300) == largest(30)
