"""Run folders as users leave them: cut, reordered, edited, copied, read-only."""

import errno
import json
import random
import shutil
from pathlib import Path

import filelock
import pandas as pd
import pytest

import dabexp
from dabexp.experiment.config.compose import compose

FILES = ["generations.jsonl", "scores.jsonl", "metrics.json", "run.json", "config.yaml", "trace.jsonl"]


def cut(path, rng):
    lines = path.read_bytes().splitlines(keepends=True)
    kept = b"".join(lines[: rng.randrange(1, len(lines))])
    path.write_bytes(kept if rng.random() < 0.7 else kept[:-3])


def reordered(path, rng):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(rng.sample(lines, len(lines))))


def edited(path, rng):
    """One digit or letter of a value that scores depend on, or that is one."""
    text = path.read_text()
    marks = {
        "generations.jsonl": '"continuation": "',
        "scores.jsonl": '": 0.',
        "metrics.json": '"mean": 0.',
        "run.json": '"samples": ',
    }
    mark = marks.get(path.name, ": ")
    at = rng.choice([at for at in range(len(text)) if text.startswith(mark, at)]) + len(mark)
    path.write_text(text[:at] + ("7" if text[at] != "7" else "3") + text[at:])


DAMAGES = [cut, reordered, edited, lambda path, rng: path.unlink(), lambda path, rng: path.write_text("")]


def as_first_release(folder):
    info = json.loads((folder / "run.json").read_text())
    info.pop("checksums", None)
    (folder / "run.json").write_text(json.dumps(info, indent=2))


def stored_scores(folder):
    scores = pd.read_json(folder / "scores.jsonl", lines=True).sort_values(["prompt_index", "sample_index"])
    means = {entry["field"]: entry["mean"] for entry in json.loads((folder / "metrics.json").read_text())["metrics"]}
    return scores.reset_index(drop=True).sort_index(axis=1), means


@pytest.fixture
def job(small):
    words = [word for word in small if not word.startswith(("metrics.on_target", "metrics.sound", "metrics.relevance"))]
    return [*words, "method=best_of_n", "method.steps=2", "metrics.names=[cola,distinct_2]", "trace=true"]


@pytest.fixture
def composed_once(monkeypatch):
    """Composing takes longer than the rest of a repeated command."""
    configs = {}

    def remembered(loader, root, overrides):
        if (key := tuple(overrides)) not in configs:
            configs[key] = compose(loader, root, overrides)
        return configs[key]

    monkeypatch.setattr("dabexp.cli.sweeps.compose", remembered)


@pytest.mark.usefixtures("composed_once")
@pytest.mark.parametrize("checksums", [True, False])
def test_after_any_damage_the_scores_are_right_or_one_line_names_the_file(cli, job, tmp_path, checksums):
    folder, rng = dabexp.run(*job).folder, random.Random(checksums)
    if not checksums:
        as_first_release(folder)
    scores, means = stored_scores(folder)
    whole = shutil.copytree(folder, tmp_path / "whole")
    for name in FILES if checksums else FILES[:4]:
        for damage in DAMAGES:
            shutil.rmtree(folder)
            damage(shutil.copytree(whole, folder) / name, rng)
            code, out, err = cli(*job)
            if code:
                assert name in err.splitlines()[-1] and "force=true" in err, (name, damage)
                code, out, _ = cli(*job, "force=true")
            assert code == 0 and all(f"{mean:.3f}" in out for mean in means.values()), (name, damage)
            pd.testing.assert_frame_equal(stored_scores(folder)[0], scores)
            assert stored_scores(folder)[1] == pytest.approx(means)


def test_a_new_metric_lands_on_the_right_rows_of_reordered_files(job):
    more = "metrics.names=[cola,distinct_2,perplexity]"
    expected = dabexp.run(*job, more)
    folder = dabexp.run(*job, "force=true").folder
    for seed, name in enumerate(FILES[:2]):
        reordered(folder / name, random.Random(seed))
    found = dabexp.run(*job, more)
    pd.testing.assert_frame_equal(found.scores, expected.scores, check_like=True)
    assert found.generations.equals(expected.generations)


def test_a_report_leaves_out_a_damaged_folder_and_counts_a_copy_once(cli, job, tmp_path):
    dabexp.run(*job)
    other, rng = dabexp.run(*job, "method.steps=3").folder, random.Random(0)
    whole = shutil.copytree(other, tmp_path / "whole")

    def rows():
        code, _, err = cli("report")
        assert code == 0
        return list(pd.read_csv(tmp_path / "results/tables/sentiment.csv").query("metric == 'cola'")["n"]), err

    for name, damage in [
        *zip(FILES[1:4], DAMAGES[3:4] * 3, strict=True),
        *((name, edited) for name in FILES[:4]),
        ("scores.jsonl", cut),
        ("trace.jsonl", cut),
    ]:
        damage(other / name, rng)
        counts, err = rows()
        assert counts == [12] and name in err, (name, damage)
        shutil.copytree(whole, other, dirs_exist_ok=True)
    shutil.copytree(other, other.with_name(f"{other.name} copy"))
    counts, err = rows()
    assert counts == [12, 12] and "is a copy of" in err


def test_a_finished_run_is_read_in_a_read_only_folder(cli, job, monkeypatch):
    first = cli(*job)[1]

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    # Permissions do not stop root, which CI may be.
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    monkeypatch.setattr(Path, "mkdir", refuse)
    code, out, err = cli(*job, "report=true")
    assert (code, out) == (0, first) and "read-only" in err


def test_nul_bytes_in_a_part_file_name_its_line(cli, job, tmp_path):
    cli(*job, "shard=0/2", "batch_size=2")
    (part,) = tmp_path.glob("results/runs/*/*/*/part.*")
    lines = part.read_bytes().splitlines(keepends=True)
    part.write_bytes(lines[0] + b"\0" * 50 + b"\n" + lines[2])
    code, _, err = cli(*job)
    assert code == 1 and f"{part.name} is damaged at line 2" in err
    assert cli(*job, "force=true")[0] == 0
