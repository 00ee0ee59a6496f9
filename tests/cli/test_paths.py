"""An export holds no path of the machine that made it."""

import zipfile
from pathlib import Path

import pytest
import yaml
from stored import store_run

import dabexp
from dabexp.cli.runs.paths import remove_paths
from dabexp.experiment.store.condition import FoundRun, find_all


def test_an_export_holds_names_alone_and_its_runs_open_whole(cli, small, models, tmp_path):
    (tmp_path / "rules.yaml").write_text("- forbid: [book]\n")
    typed = [f"task.rules={tmp_path / 'rules.yaml'}", "method=best_of_n", "method.steps=2", "metrics.names=[cola]"]
    ours = FoundRun(dabexp.run(*small, *typed).folder)
    stored = ours.folder.config_file.read_text()
    assert cli("runs", "export", "output=ours.zip")[0] == 0
    with zipfile.ZipFile("ours.zip") as archive:
        content = "".join(archive.read(name).decode() for name in archive.namelist())
    for root in (str(tmp_path), str(Path(models.gpt2).parent)):
        assert root in stored and root not in content
    assert ours.folder.config_file.read_text() == stored
    assert cli("runs", "merge", "input=ours.zip", "results_dir=theirs")[0] == 0
    (theirs,) = find_all(Path("theirs"))
    assert theirs.condition.status == "complete" and theirs.path.name == ours.path.name and not ours.beyond(theirs)
    # With the files in the current folder, its config makes the same run.
    for model in (models.gpt2, models.roberta):
        (tmp_path / Path(model).name).symlink_to(model)
    assert cli("-cd", theirs.path, "-cn", "config", "results_dir=again")[0] == 0
    assert [run.path.name for run in find_all(Path("again"))] == [ours.path.name]


@pytest.mark.parametrize(
    ("typed", "exported"),
    [
        ({"prompts": "~/private/prompts.txt"}, {"prompts": "prompts.txt"}),
        ({"prompts": "../ada/prompts.txt"}, {"prompts": "prompts.txt"}),
        ({"prompts": r"C:\Users\ada\prompts.txt"}, {"prompts": "prompts.txt"}),
        ({"steer": "/home/ada/steer/"}, {"steer": "./steer"}),
        ({"rules": [{"json": "/home/ada/schema.json"}]}, {"rules": [{"json": "schema.json"}]}),
        ({"add": ["cola", "evaluate:/home/ada/mine.py"]}, {"add": ["cola", "evaluate:mine.py"]}),
        ({"lexicon": __file__}, {"lexicon": "test_paths.py"}),
        ({"name": "openai-community/gpt2", "shard": "0/1", "separator": "/"}, None),
        ({"prompts": ["/imagine a cat"], "prompt": __file__, "rules": [{"regex": "/a/b"}]}, None),
    ],
)
def test_paths_are_shortened_and_texts_are_not(tmp_path, typed, exported):
    folder = store_run(tmp_path, "dab", 0.5)
    folder.create(yaml.safe_dump({"method": typed}), folder.info())
    remove_paths(folder)
    assert yaml.safe_load(folder.config_file.read_text()) == {"method": exported or typed} and folder.has_its_config()


def test_a_path_that_is_part_of_the_id_is_named(tmp_path):
    folder = store_run(tmp_path, "mine", 0.5, lexicon=__file__)
    with pytest.warns(match="method.lexicon is a path"):
        remove_paths(folder)
