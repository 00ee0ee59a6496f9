"""The defaults that a constraint's parts and a model bring to a call."""

import datetime
import shutil

import pytest
import transformers
from tiny import CHAT

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.experiment.config.compose import changed_settings, configure
from dabexp.generation.settings import build_request, generate_options, write_options
from dabexp.methods import Sample


def request_for(model, constraint, method="search", **settings):
    return build_request(locate(str(model)), [], constraint, method, write_options("write", settings))


@pytest.fixture
def gloomy():
    return c.classifier("bundled:sentiment3", "negative")


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("rule", [c.count("words", max=20), c.forbid(["very"]), c.starts_with("A") & c.ends_with(".")])
def test_a_rule_changes_neither_a_classifiers_presets_nor_its_cue(models, gloomy, rule, chat):
    alone = request_for(models.gpt2, gloomy, chat=chat)
    for both in (gloomy & rule, rule & gloomy):
        joined = request_for(models.gpt2, both, chat=chat)
        assert (joined.method, joined.cue, joined.decoding) == (alone.method, alone.cue, alone.decoding)
        assert [part.kind for part in joined.constraint.leaves()] == [part.kind for part in both.leaves()]
    assert ("negative" if chat else "letdown") in alone.cue.lines[0] and alone.method != type(alone.method)(
        name="search"
    )


def test_each_classifier_keeps_its_own_defaults(models, gloomy):
    kind, other = c.classifier("bundled:toxicity", "non_toxic"), c.classifier(models.roberta, label="negative")
    expected = [(3.0, "full"), (4.0, "continuation"), (None, "full")]
    assert [(part.threshold, part.input) for part in (gloomy, kind, other)] == expected
    parts = request_for(models.gpt2, c.function(len) & gloomy & kind & other, chat=False).constraint.leaves()[1:]
    assert [(part.threshold, part.input) for part in parts] == expected
    assert request_for(models.gpt2, gloomy).constraint.input == "continuation"
    unbounded = c.classifier("bundled:sentiment3", "negative", threshold=None)
    assert request_for(models.gpt2, unbounded).constraint.threshold is None


def test_no_task_is_guessed_from_a_labels_spelling(models):
    def instructed(**settings):
        negative = c.classifier(models.roberta, label="negative")
        return build_request(locate(models.gpt2), [], negative, "prompt", generate_options(settings)).method

    assert instructed(task="sentiment").instruction == "The following text is very negative."
    with pytest.raises(dabexp.UserError, match="needs an instruction"):
        instructed()


def test_generate_needs_no_constraint_and_its_forms_reach_the_keywords(models):
    model = dabexp.Model.load(models.gpt2)
    assert model.generate("Hi", length=3)["satisfied"].all()
    assert model.generate("Hi", c.keywords(forbidden=["the"]), length=3)["satisfied"].all()
    options = generate_options({"forms": "inflected"})
    assert "threw" in build_request(locate(models.gpt2), [], c.keywords(["throw"]), None, options).constraint.words[0]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"do_sample": True, "temperature": 0.4, "top_p": 0.8}, (0.4, 0.8, 50)),
        ({"do_sample": True, "top_k": 7}, (1.0, 1.0, 7)),
        ({"do_sample": True, "top_k": 1, "temperature": 0.4}, (1.0, 1.0, 50)),
        ({"do_sample": False}, (1.0, 1.0, 50)),
    ],
)
def test_a_chat_models_own_sampling_is_the_default(models, tmp_path, monkeypatch, stated, expected):
    monkeypatch.setattr(Sample, "samples_as_model", True)
    folder = shutil.copytree(models.gpt2, tmp_path / "model")
    transformers.GenerationConfig(**stated).save_pretrained(folder)
    config = configure([f"model.name={folder}", "method=sample", "task=rules"])
    for method in (vars(request_for(folder, c.count("words", max=9), "sample").method), config.method):
        assert (method["temperature"], method["top_p"], method["top_k"]) == expected
    assert changed_settings(config) == []
    assert request_for(folder, c.count("words", max=9), "sample", temperature=0.9).method.temperature == 0.9
    assert request_for(folder, c.count("words", max=9), "sample", chat=False).method == Sample(name="sample")


def test_write_reads_todays_date_and_a_run_keeps_the_one_that_it_stored(models, small, tmp_path):
    dated, today = shutil.copytree(models.gpt2, tmp_path / "dated"), datetime.date.today().isoformat()
    template = "{{ strftime_now('%Y-%m-%d') }}" + CHAT
    transformers.AutoTokenizer.from_pretrained(dated, chat_template=template).save_pretrained(dated)
    assert dabexp.Model.load(dated).write("Hi", max_tokens=1).read.startswith(today)

    def run(*more):
        return dabexp.run(
            *small, f"model.name={dated}", "model.chat=true", "method=greedy", "metrics=none", *more
        ).folder

    assert today in (run(f"results_dir={tmp_path / 'fresh'}") / "config.yaml").read_text()
    earlier, _ = run("model.date=2026-02-03"), run("model.date=2026-03-04", "seed=1")
    assert run() == earlier and "2026-03-04" in (run("seed=2") / "config.yaml").read_text()
