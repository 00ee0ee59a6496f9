import os
import subprocess
import sys

import pytest

# Nearly every call has shapes that no earlier one had. With torch's own limits, these calls take over 100 MB more.
PROGRAM = """
import random, sys
import psutil, torch
import dabexp

model, rng, sizes = dabexp.Model.load(sys.argv[1]), random.Random(0), []
constraint = dabexp.constraints.classifier(sys.argv[2], label="positive")
for call in range(200):
    prompt = " ".join(rng.choices(["the", "book", "is", "good"], k=rng.randint(1, 40)))
    model.generate(prompt, constraint, method="sample", length=2, samples=rng.randint(1, 4), chat=False, seed=call)
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[-1] - sizes[40]) // 2**20)
"""


@pytest.mark.slow
def test_memory_is_flat_over_many_calls_with_no_variable_set(models):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE_CAPACITY")}
    command = [sys.executable, "-c", PROGRAM, str(models.gpt2), str(models.roberta)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 30
