"""Every method on a simulated device. It shows no GPU's rounding, fused attention or graph capture."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dabexp.checkpoints import locate
from dabexp.methods.caa import save_means
from dabexp.methods.common.steers import Steers
from dabexp.presets import shipped


@pytest.mark.slow
def test_every_method_writes_there_what_it_writes_on_the_cpu_and_the_static_cache_never_waits(models, tmp_path):
    steers = Steers(*torch.randn(2, 2, 32, 4, generator=torch.Generator().manual_seed(0)))
    steers.save(tmp_path, locate(models.gpt2), ["negative", "positive"])
    means = torch.randn(2, 2, 32, generator=torch.Generator().manual_seed(0))
    save_means(means, tmp_path, locate(models.gpt2), ["negative", "positive"])
    script = Path(__file__).parents[1] / "second_device.py"
    done = subprocess.run(
        [sys.executable, script, models.gpt2, models.roberta, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    report = json.loads(done.stdout)
    assert "mixes a CPU tensor" in report["mixed"]
    assert {case.split()[0] for case in report["cpu"]} == shipped("method").keys()
    assert report["static"] == report["tree"] == report["cpu"]
    traffic = report["traffic"]  # [waits, uploads] for a token, with 2 rows and with 8
    assert traffic["static"] == traffic["dab"] == [[0, 0]] * 2
    assert traffic["bans"][1] == [1, 1]
    for name in ("tree", "search"):
        assert traffic[name] in ([[1, 4]] * 2, [[1, 5]] * 2)  # transformers 5.17 adds one upload
