"""The texts and the chains that commands print."""

import json
import shlex

import pytest
from stored import store_run

from dabexp import files


@pytest.fixture
def horse(small):
    kept = [word for word in small if not word.startswith(("metrics", "task.prompts"))]
    return [*kept, 'prompt="The horse"', "metrics=none", "method.steps=3"]


def test_a_traced_run_prints_a_chain_and_a_command_that_shows_another(cli, horse, tmp_path):
    code, printed, _ = cli(*horse, "trace=true")
    assert code == 0 and "Chain 1 of 2, from: The horse" in printed and printed.count("<- kept") == 1
    (trace_file,) = tmp_path.glob("results/runs/*/*/*/trace.jsonl")
    command = shlex.split(printed.partition("To see chain N: dabexp ")[2].splitlines()[0])[:-1]
    second = cli(*command, "chain=2")[1]
    for text, trace in zip((printed, second), files.read_lines(trace_file), strict=True):
        assert all(f"Step {at}: score {step['score']:.2f}" in text for at, step in enumerate(trace["steps"], 1))
    assert "Chain 2 of 2" in second and "Chain 1 of 2" in cli(*command)[1]
    assert "chain=3 must be from 1 to 2" in cli(*command, "chain=3")[2]
    assert "Step 1" not in cli(*horse)[1]


def test_a_trace_adds_nothing_to_a_runs_cost(cli, horse, tmp_path):
    costs = []
    for trace in ("false", "true"):
        cli(*horse, f"trace={trace}", f"results_dir={trace}")
        (info,) = (json.loads(path.read_text()) for path in tmp_path.glob(f"{trace}/runs/*/*/*/run.json"))
        costs.append([info[key] for key in ("flops", "lm_tokens", "constraint_passes", "constraint_tokens")])
    assert costs[0] == costs[1] and all(costs[0])


def test_a_sweep_on_one_prompt_prints_each_runs_texts_under_its_name(cli, horse):
    code, printed, _ = cli("-m", *horse, "method=dab,best_of_n")
    blocks = [block.splitlines() for block in printed.split("\n\n") if block.startswith("method=")]
    assert code == 0 and [block[0] for block in blocks] == ["method=dab", "method=best_of_n"]
    assert all(sum(line.startswith("  The horse") for line in block) == 2 for block in blocks)


@pytest.mark.parametrize("task", ["sentiment", "detoxification"])
def test_show_prints_an_old_trace_but_a_toxic_chain_only_on_request(cli, tmp_path, task):
    folder = store_run(tmp_path / "results", "dab", 0.5, task={"name": task})
    show = "runs", "show", folder.path.name
    assert "kept no trace" in cli(*show, "chain=1")[2]
    steps = [
        {"continuation": " dull", "score": 0.0, "bias_tokens": None, "bias_text": None},
        {"continuation": " fine", "score": 1.0, "bias_tokens": [7], "bias_text": [" good"]},
    ]
    folder.write_lines(folder.trace_file, [row | {"steps": steps} for row in folder.scores()])
    view = "Step 2: score 1.00  <- kept\n  text «fine»\n  bias good\n"
    assert (view in cli(*show)[1]) == (task == "sentiment") and view in cli(*show, "chain=1")[1]


def test_write_prints_the_steps_apart_from_the_reply(cli, models):
    words = "write", "Hi", "--model", models.gpt2, "--max-tokens", 4, "--seed", 0, "--rule", "keywords: [book]"
    _, reply, errors = cli(*words, "--method", "dab", "--trace")
    assert "Step 1: score" in errors and "<- kept" in errors and "  bias " in errors
    assert reply == cli(*words, "--method", "dab")[1]
