"""The README and the manual: their links resolve, their signatures are the code's, and their examples run.

A page's examples run from top to bottom in one empty folder, where tiny models stand in for the named ones. A block
after a sentence that ends in "`name.ext`:" is saved as that file. An example that is followed by a block of
`output` also runs on the real model, and must print just that.
"""

import ast
import inspect
import json
import re
import runpy
import shlex
import shutil
from contextlib import ExitStack
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, get_args, get_type_hints
from xml.etree import ElementTree

import pandas as pd
import pytest
import tiny
import torch
import transformers as tf
from markdown_it import MarkdownIt
from servers import StandIn
from serving import serving

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import BUNDLED, locate
from dabexp.cli import SUBCOMMANDS, grids
from dabexp.methods.common.steers import Steers
from dabexp.steps import Step, Token
from dabexp.tasks.units import PROMPT_SETS

ROOT = Path(__file__).parent.parent
MANUAL = sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", *MANUAL]
MEASURED = ["docs/results.md", "docs/reproduction.md"]  # their commands take minutes, or need other people's files
SCORED = ["docs/extending.md", "docs/metrics.md", "docs/runs.md"]  # scoring doubles the time of a tiny run
SERVER = "http://127.0.0.1:8080"
SERVED = "http://127.0.0.1:8000"  # by the page's latest `dabexp serve`
OWNERS = {
    "openai-community": dict.fromkeys(["gpt2", "gpt2-medium", "gpt2-large"], "plain"),
    "HuggingFaceTB": dict.fromkeys([f"SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")], "chat"),
    "ibm-granite": {"granite-4.0-350m": "tools"},
    "distilbert": {"distilbert-base-uncased-finetuned-sst-2-english": ["NEGATIVE", "POSITIVE"]},
    "sentence-transformers": {"all-MiniLM-L6-v2": "encoder"},
    "FacebookAI": {"roberta-base": "encoder"},
}


class Block(NamedTuple):
    language: str
    text: str
    file: str | None


def tokens_of(path):
    return MarkdownIt().enable("table").parse(path.read_text("utf-8"))


def blocks_of(page):
    tokens = tokens_of(ROOT / page)
    for at, token in enumerate(tokens):
        if token.type == "fence":
            named = re.search(r"`([\w/]+\.\w+)`:$", tokens[at - 2].content)
            yield Block(token.info, token.content, named[1] if named and token.info != "sh" else None)


def commands_in(block):
    lines = block.text.replace("\\\n", " ").splitlines() if block.language == "sh" else []
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def commands_of(page):
    return [words for block in blocks_of(page) for words in commands_in(block)]


def has_examples(page):
    has_python = any(block.language == "python" for block in blocks_of(page))
    return has_python or any(program == "dabexp" for program, *_ in commands_of(page))


def runs_here(page, words):
    return page not in MEASURED and not any(
        word.startswith(("experiment=", "dry_run=", "output=src/")) for word in words
    )


def anchors_of(path):
    tokens = tokens_of(path)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_each_link_and_anchor_resolves(page):
    inline = [child for token in tokens_of(ROOT / page) for child in token.children or []]
    broken = []
    for link in filter(None, (child.attrs.get("href") or child.attrs.get("src") for child in inline)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors_of(target))):
            broken.append(link)
    assert not broken


def test_each_page_that_the_code_names_exists():
    files = [path for folder in ("src", "conf", "scripts") for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text("utf-8") for path in files if path.suffix in (".py", ".yaml", ".md", ".txt")]
    named = {page for text in texts for page in re.findall(r"docs/\w+\.md", text)}
    assert named and named <= set(PAGES)


def test_the_readme_leads_to_every_page():
    assert set(re.findall(r"\(([\w/]+\.md)", (ROOT / "README.md").read_text("utf-8"))) >= set(PAGES[1:])


def test_the_manual_names_every_prompt_set_and_every_field_of_a_reply():
    def unnamed(names, page):
        return set(names) - set(re.findall(r"`(\w+)`", (ROOT / page).read_text("utf-8")))

    assert not unnamed((path.stem for path in PROMPT_SETS.iterdir()), "docs/configuration.md")
    assert not unnamed((field.name for kind in (dabexp.Reply, Step, Token) for field in fields(kind)), "docs/python.md")


def test_the_readmes_verdict_is_the_one_that_the_reproduction_computes():
    computed = re.search(r"(?m)^\*\*(.*)\*\*$", (ROOT / "docs/reproduction.md").read_text("utf-8"))[1]
    assert re.findall(r"(?m)^> (.*)", (ROOT / "README.md").read_text("utf-8")) == [computed]


def test_the_guides_method_is_the_example():
    shown = {block.file: block.text for block in blocks_of("docs/guide.md") if block.file}
    assert shown == {name: (ROOT / "docs/example" / name).read_text() for name in ("rerank.py", "method/rerank.yaml")}


@pytest.mark.slow
def test_the_readmes_picture_shows_what_its_command_prints():
    def words(picture):  # rich's layout may change with its version
        return "".join(ElementTree.fromstring(picture).findall("{*}g")[-1].itertext()).split()

    script = runpy.run_path(str(ROOT / "scripts/draw_chain.py"))
    assert ["dabexp", *script["RUN"]] in commands_of("README.md")
    drawn = words(script["draw"]())
    assert "kept" in drawn and drawn == words(script["PICTURE"].read_text("utf-8")), "Run scripts/draw_chain.py."


def signature_of(call, unlisted=()):
    """As the manual writes it: with no types, and with each of its typed `**settings` as a keyword of its own."""
    parameters = []
    for own in inspect.signature(call).parameters.values():
        if own.kind is own.VAR_KEYWORD and get_args(own.annotation):
            keys = get_type_hints(get_args(own.annotation)[0]).keys() - set(unlisted)
            parameters += [inspect.Parameter(key, own.KEYWORD_ONLY, default=...) for key in keys]
        elif own.name != "self":
            parameters.append(own.replace(annotation=own.empty))
    return inspect.Signature(parameters)


def test_each_public_call_has_the_codes_signature():
    written = "".join(block.text for page in PAGES for block in blocks_of(page) if block.language == "text")
    stated = {
        name: inspect.signature(eval(f"lambda {' '.join(arguments.split())}: None"))
        for name, arguments in re.findall(r"(?ms)^((?:c|dabexp|Model)\b[\w.]*)\((.*?)\)$", written)
    }
    expected = {"Model": signature_of(dabexp.Model)}
    expected |= {
        f"Model.{name}": signature_of(getattr(dabexp.Model, name)) for name in dir(dabexp.Model) if name[0] != "_"
    }
    for prefix, module in (("dabexp", dabexp), ("c", c)):
        calls = {name: own for name in module.__all__ if inspect.isfunction(own := getattr(module, name))}
        expected |= {f"{prefix}.{name}": signature_of(own, ["weight", "kind"]) for name, own in calls.items()}
    assert stated == expected


@pytest.mark.parametrize("page", PAGES)
def test_each_script_and_make_target_exists_with_its_flags(page):
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    for program, *words in commands_of(page):
        if program == "make":
            assert words[0] in targets
            if words[0] == "benchmark":
                words = ["scripts/benchmark.py", *"".join(words[1:]).removeprefix("ARGS=").split()]
        if words and words[0].startswith("scripts/"):
            constants = {
                own.value for own in ast.walk(ast.parse((ROOT / words[0]).read_text())) if type(own) is ast.Constant
            }
            assert {word for word in words if word.startswith("--")} <= constants


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_each_command_that_is_too_long_to_run_composes(page, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(
        grids, "_with_keys_that_apply", lambda loader, root, jobs: jobs[:1]
    )  # a sweep's first job will do
    for program, *words in commands_of(page):
        if program == "dabexp" and not runs_here(page, words) and words[0] not in ("write", "serve"):
            code, _, err = cli(*words, "--cfg")
            assert code == 0, f"{shlex.join(words)}: {err}"


@torch.no_grad()
def make_easy(model, tokenizer):
    """Steering pure noise is slow. So a model writes short sentences and soon ends, and a classifier likes label 0."""
    if isinstance(model, tf.RobertaForSequenceClassification):
        model.classifier.out_proj.bias[0] = 10
    if isinstance(model, tf.GPT2LMHeadModel):
        pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
        words = [2.0 * bool(re.fullmatch(r" [a-zA-Z]+", own)) for own in pieces]
        ends = [5.0 * (own in (".", tokenizer.eos_token)) for own in pieces]
        model.transformer.wte.weight[:, 0] = torch.tensor(words) + torch.tensor(ends)
        model.transformer.ln_f.weight.fill_(0.2)[0] = 0
        model.transformer.ln_f.bias[0] = 1


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A folder for each Hub id, each bundled classifier, and a steer. They have room for a whole reply."""
    root, (bpe, roberta, _) = tmp_path_factory.mktemp("stand_ins"), tiny.tokenizers()
    plain, roberta.model_max_length = tiny.tokenizers()[0], 512
    plain.chat_template = None
    with_tools = tiny.tokenizers()[0]
    with_tools.chat_template = "{% if tools %}{{ tools }} <tool_call>{% endif %}" + tiny.CHAT
    decoder = {"n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0}
    encoder = tiny.ENCODER | {"num_hidden_layers": 1, "max_position_embeddings": 514}
    kinds = {
        "plain": (tf.GPT2LMHeadModel, plain, decoder),
        "chat": (tf.GPT2LMHeadModel, bpe, decoder),
        "tools": (tf.GPT2LMHeadModel, with_tools, decoder),
        "encoder": (tf.RobertaForMaskedLM, roberta, encoder),
    }
    configs = {path.parent.name: json.loads(path.read_text()) for path in BUNDLED.glob("*/config.json")}
    bundled = {name: list(config["id2label"].values()) for name, config in configs.items() if "id2label" in config}
    for owner, names in (OWNERS | {"bundled": bundled}).items():
        for name, kind in names.items():
            classifier = (tf.RobertaForSequenceClassification, roberta, encoder | {"id2label": dict(enumerate(kind))})
            model, tokenizer, settings = classifier if isinstance(kind, list) else kinds[kind]
            torch.manual_seed(0)
            made = model(model.config_class(vocab_size=len(tokenizer), **settings))
            make_easy(made, tokenizer)
            made.save_pretrained(root / owner / name)
            tokenizer.save_pretrained(root / owner / name)
    (steer := root / "bundled/sentiment_steer_cased").mkdir()
    gpt2 = locate(str(root / "openai-community/gpt2"))
    Steers(*torch.randn(2, 2, decoder["n_embd"], 4)).save(steer, gpt2, ["negative", "positive"])
    return root


@pytest.fixture
def server(stand_ins):
    with StandIn(str(stand_ins / "HuggingFaceTB/SmolLM2-360M-Instruct"), "llamacpp") as own:
        own.limit = 1024
        yield own


@pytest.fixture
def start_serving():
    """Runs `dabexp serve` until the test ends, and returns its address."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(serving(*flags))


@pytest.fixture
def reader(page, cli, stand_ins, monkeypatch, forbid, extend_preset):
    """Runs a command in a folder that has what the pages expect their reader to have, on two prompts, with one try."""
    forbid("dabexp.checkpoints._hub_commit")
    monkeypatch.setattr("dabexp.generation.request.REPLY_LENGTH", 128)
    monkeypatch.setattr("dabexp.checkpoints.BUNDLED", stand_ins / "bundled")
    extend_preset("search", {}, steps=1, patience=0, max_drop=None)
    for method in ("dab", "bolt", "cold"):
        extend_preset(method, {}, steps=1)
    extend_preset("mucola", {}, steps=1, classifier=None)
    for owner in OWNERS:
        Path(owner).symlink_to(stand_ins / owner)
    for folder in ("docs/example", "results/readings"):
        shutil.copytree(ROOT / folder, folder)
    theirs = pd.DataFrame({"prompt": tiny.PROMPTS, "continuation": " was a bad movie"})
    theirs.to_json("theirs.jsonl", orient="records", lines=True)

    def run(*words):
        if words[:2] == ("runs", "rate"):
            pd.read_csv("sheet.csv").assign(on_target=1, sound=0).to_csv("sheet.csv", index=False)
        quick = ["task.max_prompts=2", "task.samples=1"] * (words[0] not in SUBCOMMANDS and "--cfg" not in words)
        is_scored = page in SCORED or any(word.startswith("metrics.") for word in words)
        quick += ["metrics=none"] * bool(quick and not is_scored)
        code, _, err = cli(*words, *quick, *["report=false"] * bool(quick or words[0] == "score"))
        # A stand-in cannot write every text that rules ask for, and a clean miss is how `write` says so.
        assert code == 0 or (words[0] == "write" and "The reply misses" in err), f"{shlex.join(words)}: {err}"

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page not in MEASURED and has_examples(page)])
def test_the_examples_run(page, reader, server, start_serving):
    names, address = {"__name__": "__main__"}, SERVED
    for block in blocks_of(page):
        block = block._replace(text=block.text.replace(SERVER, server.url).replace(SERVED, address))
        if block.file:
            header, _, rows = block.text.partition("\n")
            Path(block.file).parent.mkdir(exist_ok=True)
            many = "".join(rows.replace("The", f"Room {number}:") for number in range(10))
            Path(block.file).write_text(f"{header}\n{many}" if block.language == "csv" else block.text)
        elif block.language == "python":
            exec(compile(block.text, page, "exec"), names)
        for program, *words in commands_in(block):
            if program == "dabexp" and words[0] == "serve":
                address = start_serving(*words[1:])
            elif program == "dabexp" and runs_here(page, words):
                reader(*words)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "```output" in (ROOT / page).read_text("utf-8")])
def test_the_real_model_prints_each_output_that_is_shown(page, cli, capsys, start_serving):
    """The examples are seeded and in fp32, so their texts are the same on any CPU, but for near-ties."""
    address, shown, printed = SERVED, [], []
    for block, following in pairwise(blocks_of(page)):
        commands = [words for program, *words in commands_in(block) if program == "dabexp"]
        if commands and commands[0][0] == "serve":
            address = start_serving(*commands[0][1:])
        elif following.language == "output":
            if block.language == "python":
                exec(compile(block.text.replace(SERVED, address), page, "exec"), {"__name__": "__main__"})
                printed.append(capsys.readouterr().out)
            else:
                (words,) = commands
                code, out, err = cli(*words)
                assert code == 0, err
                printed.append(out)
            shown.append(following.text)
    assert printed == shown, "If the change is meant, the page must show:\n\n" + "\n".join(printed)
