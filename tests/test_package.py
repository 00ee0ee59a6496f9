"""The package's bounds, and its wheel, used from an empty folder with no network."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REACHED_INTO = {"torch", "transformers", "hydra-core", "omegaconf", "llguidance", "sentencex"}


def test_no_bound_admits_a_later_series_than_the_one_that_is_being_tested():
    for requirement in map(Requirement, PROJECT["project"]["dependencies"]):
        tested = Version(version(requirement.name))
        by_minor = requirement.name in REACHED_INTO or tested.major == 0
        later = f"{tested.major}.{tested.minor + 1}" if by_minor else f"{tested.major + 1}"
        assert tested in requirement.specifier and later not in requirement.specifier, f"{requirement}: has {tested}"


def test_every_package_is_listed_for_the_wheel():
    found = {".".join(path.parent.relative_to(ROOT / "src").parts) for path in ROOT.glob("src/dabexp/**/*.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == {*found, "dabexp.conf"}


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_runs_offline_after_a_fetch(cli, tmp_path):
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    litter = shutil.ignore_patterns(".*", "results", "tests", "docs", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=litter)
    expected = {path.relative_to(source / "src") for path in (source / "src").rglob("*.*")}
    expected |= {"dabexp" / path.relative_to(source) for path in (source / "conf").rglob("*.*")}
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert expected <= set(map(Path, archive.namelist()))
        archive.extractall(site)
    empty.mkdir()

    def dabexp(*words, **environment):
        script = f"import dabexp.cli, dabexp.conf as c; assert c.__file__.startswith({str(site)!r}); dabexp.cli.main()"
        environment = os.environ | {"PYTHONPATH": str(site)} | environment
        done = subprocess.run(
            [sys.executable, "-c", script, *words], cwd=empty, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    job = [
        "task=sentiment",
        "method=dab",
        "task.max_prompts=2",
        "method.steps=2",
        "metrics.perplexity.name=openai-community/gpt2",
    ]
    code, out, _ = cli("fetch", *job)
    assert code == 0 and "Cached FacebookAI/roberta-base" in out
    assert "external_score" in dabexp(*job, HF_HUB_OFFLINE="1")
    assert (empty / "results/report.html").exists()
