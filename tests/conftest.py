import sys
from pathlib import Path

import pytest
import tiny

from dabexp import presets
from dabexp.cli import main

tiny.pin_auto("fp32")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """A whole run takes about a second, so a test that makes some is slow without saying so."""
    for item in items:
        if "small" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["fp32", "bf16"])
def auto(request):
    """What `precision=auto` means: each kind in turn, whatever this CPU computes."""
    tiny.pin_auto(request.param)
    yield request.param
    tiny.pin_auto("fp32")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Token biases and steers go to a folder of the session's, in its subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", str(folder := tmp_path_factory.mktemp("assets")))
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    """A command puts its folders on the path. Several tests have a user's file of one name, such as rerank.py."""
    known = list(sys.path)
    monkeypatch.setattr(sys, "path", list(known))
    yield
    for folder in set(sys.path) - set(known):
        for path in Path(folder).glob("*.py"):
            if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
                del sys.modules[path.stem]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return tiny.build_all(tmp_path_factory.mktemp("models"))


@pytest.fixture
def prompts_file(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_text("\n".join(tiny.PROMPTS) + "\n")
    return path


@pytest.fixture
def small(models, prompts_file, tmp_path):
    """Overrides for a whole run on tiny models. Later ones win."""
    return [
        f"model.name={models.gpt2}",
        "model.chat=false",
        f"task.classifier={models.roberta}",
        f"task.prompts={prompts_file}",
        f"metrics.external.name={models.bert}",
        f"metrics.cola.name={models.roberta}",
        "metrics.cola.label=1",
        f"metrics.perplexity.name={models.llama}",
        *(f"metrics.{name}.name=null" for name in ("on_target", "sound", "relevance")),
        f"results_dir={tmp_path / 'results'}",
        *("task.samples=2", "task.length=6", "precision=fp32", "device=cpu", "report=false"),
    ]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process: (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dabexp.console.out.width", 200)

    def run(*words):
        try:
            main(list(map(str, words)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def forbid(monkeypatch):
    """Makes any call of the named functions fail the test."""

    def install(*targets):
        for target in targets:
            monkeypatch.setattr(target, lambda *args, target=target, **kwargs: pytest.fail(f"{target} was called"))

    return install


@pytest.fixture
def extend_preset(monkeypatch):
    """Adds a last rule to a method's preset, for one test."""

    def extend(name, when, **settings):
        rules = presets.rules()
        monkeypatch.setattr(presets, "rules", (rules | {name: [*rules[name], {"when": when, "set": settings}]}).copy)

    return extend
