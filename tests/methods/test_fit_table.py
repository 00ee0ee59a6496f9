"""The table in docs/methods.md says what is refused, and what runs. Each of its cells is tried."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
import torch
from hydra.utils import get_class

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.engine.weights import load_config
from dabexp.errors import UnsupportedError
from dabexp.methods.caa import save_means
from dabexp.methods.common.steers import Steers
from dabexp.presets import shipped
from dabexp.words import holds_word

FAMILIES = ("gpt2", "llama", "mamba")  # with tied embeddings; with untied ones; recurrent


def documented():
    text = (Path(__file__).parents[2] / "docs/methods.md").read_text().partition("## Which method serves what")[2]
    header, _, *body = (line[2:-2].split(" | ") for line in re.search(r"(?m)(^\|.*\n)+", text)[0].splitlines())
    rows = [dict(zip(header, cells, strict=True)) for cells in body]
    return {name: row for row in rows for name in re.findall(r"`(\w+)`", row.pop("`method`"))}


@pytest.fixture(scope="module")
def loaded(models, tmp_path_factory):
    """Each family's model, and a folder with steers for it."""
    found, random = {}, torch.Generator().manual_seed(0)
    for family in FAMILIES:
        checkpoint, folder = locate(getattr(models, family)), tmp_path_factory.mktemp("steers")
        width, labels = load_config(checkpoint).hidden_size, ["negative", "positive"]
        Steers(*torch.randn(2, 2, width, 4, generator=random) / 10).save(folder, checkpoint, labels)
        save_means(torch.randn(2, 2, width, generator=random) / 10, folder, checkpoint, labels)
        found[family] = dabexp.Model.load(getattr(models, family)), str(folder)
    return found


def test_it_lists_every_method():
    assert documented().keys() == shipped("method").keys()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mamba cannot use the cache", "ignore:method=beam has no noise")
@pytest.mark.parametrize("name", shipped("method"))
def test_each_row_is_true(name, models, loaded):
    takes = {field.name for field in fields(get_class(shipped("method")[name]["_target_"]))}

    def texts(constraint, family="gpt2"):
        """None if it is refused."""
        model, steer = loaded[family]
        settings = {"steps": 2, "patience": 16, "instruction": "Go.", "steer": steer}
        method = {"name": name} | {key: value for key, value in settings.items() if key in takes}
        try:
            rows = model.generate(["The horse", "Hi"], constraint, method, samples=3, length=8, chat=False)
            return list(rows["continuation"])
        except UnsupportedError:
            return None

    classifier, keywords = c.classifier(models.roberta, label="positive"), c.keywords(["book"])
    constraints = {
        "Classifier": classifier,
        "Description": c.described("books", name=models.bert),
        "Keywords": keywords,
        "Function": c.function(lambda prompt, continuation: len(continuation)),
        "Classifier and keywords": classifier & keywords,
    }
    written = {title: texts(constraint) for title, constraint in constraints.items()}
    found = {title: "no" if rows is None else "yes" for title, rows in written.items()}

    served = "Classifier" if written["Classifier"] else "Keywords"
    letters = set(re.findall(r"[a-z]+", " ".join(written[served]))) - {"book"}
    words = sorted(word for word in letters if any(holds_word("The", text, word) for text in written[served]))
    assert words, "It must write a word, for forbidding that to show anything."
    banned = texts(constraints[served] & c.keywords(forbidden=words))
    is_broken = any(holds_word("The", text, word) for text in banned or [] for word in words)
    found["Forbidden words"] = "only checked" if is_broken else "yes" if banned else "no"

    untied, recurrent = (texts(constraints[served], family) for family in FAMILIES[1:])
    found["Models"] = "any" if recurrent else "attention only" if untied else "attention only, tied embeddings"
    found["Models"] += ", with a trained steer" * ("steer" in takes)
    assert found == documented()[name]
