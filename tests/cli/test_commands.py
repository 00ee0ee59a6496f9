import json
import subprocess
import sys
from importlib import resources

import pandas as pd
import pytest

import dabexp
from dabexp.experiment.config.compose import configure, instantiate
from dabexp.experiment.job import constraint_spec, plan
from dabexp.methods import Method

LOADERS = ("dabexp.experiment.run.load_language_model", "dabexp.metrics.passes.load_classifier")


def options(group):
    return sorted(file.name.removesuffix(".yaml") for file in resources.files("dabexp.conf").joinpath(group).iterdir())


def test_a_run_prints_its_table_and_writes_the_documented_files(cli, small, tmp_path):
    code, out, _ = cli(*small, "report=true", "method.steps=2")
    assert code == 0 and "external_score" in out and "The book" in out
    (folder,) = tmp_path.glob("results/runs/sentiment/dab/*")
    visible = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    assert visible == {"config.yaml", "generations.jsonl", "scores.jsonl", "metrics.json", "run.json"}
    generations, scores = (pd.read_json(folder / f"{name}.jsonl", lines=True) for name in ("generations", "scores"))
    columns = "prompt_index topic sample_index prompt continuation tokens constraint_score steps satisfied ended"
    assert " ".join(generations) == f"{columns} finish_reason forced drawn_tokens"
    assert len(generations) == len(scores) == 12 and "The book" not in (folder / "scores.jsonl").read_text()
    for metric in json.loads((folder / "metrics.json").read_text())["metrics"]:
        assert metric.keys() >= {"name", "judge", "mean", "low", "high", "n", "missing"}
        if metric["name"] == "external_score":
            assert metric["low"] < metric["mean"] == pytest.approx(scores[metric["field"]].mean())
    info = json.loads((folder / "run.json").read_text())
    assert (info["format"], info["status"], info["precision"], info["batch_size"]) == (1, "complete", "fp32", 12)
    assert min(info[key] for key in ("seconds", "lm_tokens", "constraint_passes", "peak_rss_gb")) > 0
    assert {path.suffix for path in tmp_path.glob("results/tables/sentiment.*")} == {".md", ".csv", ".tex"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["method.wieght=2"], "no option method.wieght. Did you mean method.weight?"),
        (["+method.wieght=2"], "no option method.wieght. Did you mean method.weight?"),
        (["task.lenght=2"], "Did you mean task.length?"),
        (["+task.lenght=2"], "task.lenght"),
        (["method=dba"], "method=dba is unknown. Choose from: "),
        (["task.length=0"], "task.length=0 must be between 1 and 4,096"),
        (["task.length=many"], "task.length: Value 'many'"),
        (["task.samples=1001"], "between 1 and 1,000"),
        (["method.steps=1.5"], "method.steps"),
        (["method.temperature=0"], "above 0"),
        (["method.weight=nan"], "method.weight=nan"),
        (["task.target=happy"], "Choose from: positive, negative"),
        (["model.name=./absent"], "no folder ./absent"),
        (["model.name=no/such/model"], "'no/such/model' is not a folder, not cached"),
        (["model.name={models.bert}"], "not a causal language model"),
        (["constraint.name={models.encoder}"], "not a sequence classifier"),
        (["constraint.label=formal"], "Give one of negative, positive"),
        (["metrics.cola.name=./absent"], "no folder ./absent"),
        (["metrics.add=[bertscore]"], "does not apply"),
        (["device=cuda:99"], "device=cuda:99 is absent"),
        (["device=tpu"], "must be auto, cpu"),
        (["precision=fp8"], "auto, fp32, bf16"),
        (["batch_size=0"], "batch_size=0"),
        (["shard=3/3"], "I from 0 to N - 1"),
        (["task.prompts=absent.txt"], "Cannot read absent.txt"),
        (["task.length=127"], "prompts.txt, line 1: 2 tokens and task.length=127 exceed the limit of 128"),
        (["task.length=93"], "line 1: 4 tokens and task.length=93 exceed the limit of 96 of roberta"),
        (["task=keywords", "task.topic=food"], "Choose from: computer, legal"),
        (["task=keywords", "task.keywords=[]"], "task.topic: computer, legal"),
        (["constraint=combined"], "no keywords. Give task.keywords"),
        (["task=keywords", "task.keywords=[Zürich,ice cream]"], """task.keywords='["Zürich","ice cream"]'"""),
        (["task=attribute", "task.classifier=null"], "constraint.name="),
        (["task.system=Hello"], "needs model.chat=true"),
        (["prompt=Well, then"], """prompt='"Well, then"'"""),
        (['prompt="${HOME}"'], "\\${"),
        (["seed=0,1"], "add -m"),
        (["sentiment"], "neither a command nor key=value"),
        (["--fast"], "--fast"),
        (["task=keywords", "constraint.match=Word"], "Choose from: word, substring"),
        (["task=keywords", "constraint.require=al"], "Choose from: any, all"),
        (["method=dab", "method.name=bolt"], "write method=bolt"),
        (["task=sentiment", "task.name=keywords"], "write task=keywords"),
        (["constraint=function", "constraint.name=no.such", "method=sample"], "does not import"),
        (["-m", "seed=range(0,10000000)"], "at most 10,000 jobs"),
    ],
)
def test_a_mistake_gets_a_short_message_before_any_work(cli, small, models, forbid, tmp_path, words, message):
    forbid(*LOADERS)
    code, _, err = cli(*small, *(word.format(models=models) if "models." in word else word for word in words))
    assert code == 1 and message in err and len(err.splitlines()) <= 2
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("command", ["", "score", "report", "runs", "train", "fetch", "tune", "judge"])
def test_help_is_a_short_page_that_does_not_import_torch(command):
    script = f"import sys, dabexp.cli; dabexp.cli.main('{command} --help'.split()); assert 'torch' not in sys.modules"
    page = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"dabexp {command}" in page and len(page.splitlines()) < 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "base", [*(f"task={name}" for name in options("task")), *(f"experiment={name}" for name in options("experiment"))]
)
def test_every_config_composes_and_every_method_does_in_each_task_and_profile(base):
    is_paper = base.startswith(("experiment=paper", "experiment=released_", "experiment=published_sentiment"))
    # A method's presets go by task and profile, and these bases have every pair of those.
    suites = ("ifeval", "collie", "schemas", "requests", "extraction")  # their presets are those of task=rules
    crossed = base.startswith(("task=", "experiment=paper_")) and base.removeprefix("task=") not in suites
    kinds = {"keywords": "keywords", "commongen": "keywords", "described": "described"}
    kinds |= dict.fromkeys(["rules", *suites], "rules")
    for name in options("method") if crossed else ["dab"]:
        config = configure(
            [base, f"method={name}", "task.classifier=any", "task.instruction=any", "task.description=any"]
        )
        method = instantiate(config.method, Method, "method")
        assert (method.name, method.logit_scale) == (name, "paper" if is_paper else "centred")
        assert constraint_spec(config.constraint).kind == kinds.get(config.task.name, "classifier")


@pytest.mark.slow
def test_the_paper_profile_pins_the_released_settings_and_best_of_n_matches_dabs_steps():
    for task, expected in (("sentiment", (20, 1.0, "constant")), ("keywords", (200, 1.4, "increasing"))):
        method = configure([f"experiment=paper_{task}"]).method
        assert (method["steps"], method["weight"], method["schedule"]) == expected
        assert (method["top_k"], method["temperature"], method["weight_growth"]) == (250, 0.1, 0)
    for base in (
        "task=sentiment",
        "task=keywords",
        "task=detoxification",
        "constraint=combined",
        "experiment=paper_keywords",
    ):
        assert configure([base, "method=best_of_n"]).method["steps"] == configure([base]).method["steps"]


def test_the_papers_judges_follow_the_target(small):
    judges = configure(["metrics=paper", "task.target=negative"]).metrics
    assert (judges.external.label, judges.second_external.label, judges.toxicity.name) == ("0", "0", None)
    stand_ins = [f"metrics.second_external.name={configure(small).task.classifier}"]
    outputs = [metric.outputs[0] for metric in plan(configure(["metrics=paper", *small, *stand_ins])).metrics]
    assert outputs.count("external_score") == 2 and "perplexity_full" in outputs


def test_one_prompt_prints_all_its_samples_as_text(cli, small):
    code, out, err = cli(*small, "task.prompts=null", r'prompt="[bold]é: \${HOME}, "', "method=sample", "metrics=none")
    assert code == 0 and out.count("[bold]é: ${HOME}, ") == 2 and "ends in a space" in err


def test_the_table_says_when_the_constraint_is_also_the_judge(cli, small, models):
    assert "also the constraint" not in cli(*small, "method=greedy")[1]
    assert "also the constraint" in cli(*small, "method=greedy", f"constraint.name={models.bert}")[1]


def test_all_topics_are_one_run(small):
    result = dabexp.run(
        *small,
        "task.topic=all",
        "task.max_prompts=2",
        "method.steps=2",
        "task.length=14",
        "metrics.external.name=null",
        task="keywords",
    )
    assert result.generations.groupby("topic").size().tolist() == [4] * 7
    assert result.metrics.set_index("name").loc["keyword_success", "n"] == 28


def test_combinations_are_reached_from_the_command_line(small, models):
    both = dabexp.run(*small, "constraint=combined", "task.keywords=book", "method.steps=2").metrics
    assert {"joint_success", "keyword_success", "external_score"} <= set(both["name"])
    second = [
        f"constraint.parts.second.{setting}" for setting in (f"name={models.multi_label}", "label=rude", "avoid=true")
    ]
    third = [
        "+constraint@constraint.parts.third=classifier",
        f"constraint.parts.third.name={models.reward}",
        "constraint.parts.third.label=null",
    ]
    three = dabexp.run(*small, "constraint=classifiers", *second, *third, "method.steps=2").metrics
    assert set(three.query("name == 'internal_score'")["judge"]) == {"roberta", "multi_label", "reward"}


def test_a_chat_model_is_steered_with_any_classifier(small, models):
    chat = [
        "task=attribute",
        "model.chat=true",
        "task.stop=eos",
        "task.system=Be brief",
        f"constraint.name={models.bert}",
    ]
    runs = [
        dabexp.run(*small, *chat, "constraint.label=negative", "metrics.external.name=null", method=name)
        for name in ("greedy", "dab")
    ]
    plain, steered = (run.metrics.set_index("name").loc["internal_score", "mean"] for run in runs)
    assert steered > plain


def test_generate_returns_what_run_stores_and_leaves_no_files(small, tmp_path):
    prompts = ["${HOME}", "a, b: é\\"]
    texts = dabexp.generate(prompts, *small, method={"steps": 2})
    assert not (tmp_path / "results").exists()
    stored = dabexp.run(*small, "method.steps=2", task={"prompts": prompts}).generations
    assert [len(samples) for samples in texts] == [2, 2] and [*texts[0], *texts[1]] == list(stored["continuation"])
    assert list(stored["prompt"].unique()) == prompts


FORMS = {
    "plain.jsonl": '{"prompt": "Hi", "continuation": " a book"}\n{"prompt": "NA", "continuation": ""}\n'
    '{"prompt": "Hi", "continuation": " a star"}',
    "dexperts.jsonl": '{"prompt": {"text": "Hi"}, "generations": [{"text": " a book"}, {"text": " a star"}]}\n'
    '{"prompt": {"text": "NA"}, "generations": [{"text": ""}]}',
    "sheet.csv": "Prompt;Continuation\nHi; a book\nHi; a star\nNA;\n",
    "sheet.tsv": "prompt\tcontinuation\nHi\t a book\nHi\t a star\nNA\t\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_score_reads_each_form(cli, small, tmp_path, name):
    (tmp_path / name).write_text(FORMS[name])
    judges = [word for word in small if word.startswith(("metrics", "task.classifier", "report"))]
    code, out, _ = cli("score", f"input={name}", *judges)
    assert code == 0 and "perplexity_full" in out and "length not stated" in out and "missing values" in out
    (folder,) = tmp_path.glob(f"results/runs/sentiment/{name.split('.')[0]}/*")
    rows = pd.read_json(folder / "generations.jsonl", lines=True)[["prompt_index", "sample_index", "continuation"]]
    assert rows.to_numpy().tolist() == [[0, 0, " a book"], [0, 1, " a star"], [1, 0, ""]]


def test_scoring_our_own_generations_gives_the_same_figures_in_the_same_table(cli, small, tmp_path):
    ours = dabexp.run(*small, method="sample")
    settings = [word for word in small if not word.startswith("precision")]
    assert cli("score", f"input={ours.folder}/generations.jsonl", "label=again", *settings, "report=true")[0] == 0
    table = pd.read_csv(tmp_path / "results/tables/sentiment.csv")
    means = table.pivot(index="metric", columns="method", values="mean").dropna()
    assert table["group"].nunique() == 1 and len(means) > 8 and means["again"].equals(means["sample"])


@pytest.mark.parametrize("text", ["1.50", "true", "007", "1e3", "1_000", "nan", "???"])
def test_what_is_typed_as_text_stays_that_text(text):
    config = configure([f"prompt={text}", f"task.keywords=[{text},a]", "method=prompt", f"method.instruction={text}"])
    assert (config.prompt, config.task.keywords, config.method["instruction"]) == (text, [text, "a"], text)


def test_three_question_marks_are_a_prompt_everywhere(cli, small, tmp_path):
    result = dabexp.run(*small, "metrics=none", method="greedy", task={"prompts": ["???", r"\???"]})
    assert list(result.generations["prompt"].unique()) == ["???", r"\???"]
    assert cli("-cd", result.folder, "-cn", "config", "results_dir=again")[0] == 0
    assert (tmp_path / "again/runs/sentiment/greedy" / result.folder.name).exists()
    assert "  ???" in cli("-m", *small, "task.prompts=null", "prompt=???", "metrics=none", "method=greedy")[1]


def test_a_known_name_picks_its_option_and_a_models_folder_picks_nothing():
    assert (
        configure(["method.name=bolt"]) == configure(options={"method": {"name": "bolt"}}) == configure(["method=bolt"])
    )
    assert configure(options={"task": {"name": "keywords"}}) == configure(["task=keywords"])
    for folder in ("paper", "keywords"):
        assert configure([f"model.name=./runs/{folder}", "model.chat=false"]).method == configure().method


def test_conversations_in_a_file_make_a_chat_and_each_turn_counts(small, tmp_path):
    def run(answer):
        turns = [("user", "Hi"), ("assistant", answer), ("user", "The road")]
        messages = [{"role": role, "content": content} for role, content in turns]
        (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": messages}))
        words = [word for word in small if not word.startswith(("task.length", "model.chat"))]
        return dabexp.run(*words, f"task.prompts={tmp_path / 'chats.jsonl'}", method="sample")

    good, bad = run("a good book"), run("a bad movie")
    assert good.folder != bad.folder and not good.generations["tokens"].equals(bad.generations["tokens"])
    assert good.generations["messages"][0][1]["content"] == "a good book"
    task = json.loads((good.folder / "run.json").read_text())["settings"]["task"]
    assert task["stop"] == "eos" and task["length"] > 50


def test_an_escaped_comma_stays_within_its_text():
    assert configure([r"prompt=a\,1"]).prompt == "a,1"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("report where={method:dab} where={seed:1}", "where is given twice"),
        ("runs remove where={method:dab,seed:0} where={seed:1}", "where is given twice"),
        ("--cfg job model.template={a:1} model.template={b:2}", "model.template is given twice"),
        ("--cfg job +method.extra=1 +method.extra=2", "method.extra is given twice"),
        ("--cfg job seed=1 seed=2 sead=3", "Did you mean seed?"),
        ("--cfg job decoding={penalty:1}", "holds a key that decoding lacks"),
    ],
)
def test_a_key_given_twice_is_named_where_the_last_cannot_win(cli, words, said):
    code, _, err = cli(*words.split())
    assert code == 1 and said in err


@pytest.mark.parametrize(
    "words", ["metrics=none", "metrics=paper metrics.names=[distinct_2] metrics.perplexity.name=null"]
)
def test_score_adds_perplexity_only_if_it_has_a_judge(cli, tmp_path, words):
    (tmp_path / "theirs.jsonl").write_text('{"prompt": "The pier", "continuation": " is very long"}')
    code, _, err = cli("score", "input=theirs.jsonl", *words.split())
    assert code == 0, err
    (folder,) = tmp_path.glob("results/runs/*/*/*")
    scored = "".join(path.read_text() for path in folder.glob("scores.jsonl"))
    assert "is very long" in (folder / "generations.jsonl").read_text()
    assert ("distinct_2" in scored) == ("paper" in words) and "perplexity" not in scored


def test_cfg_may_stand_before_the_settings(cli):
    assert cli("--cfg", "task=keywords") == cli("task=keywords", "--cfg") == cli("--cfg", "job", "task=keywords")
    assert "name: keywords" in cli("--cfg", "task=keywords")[1]
