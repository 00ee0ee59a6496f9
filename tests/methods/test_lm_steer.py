import json

import pytest
import torch
from safetensors.torch import load_file
from tiny import CPU, chains_for, engine_for, reference_lm

import dabexp
from dabexp.checkpoints import Checkpoint
from dabexp.experiment.config.training import RecipeConfig
from dabexp.experiment.train import steer as training
from dabexp.experiment.train.data import Example
from dabexp.methods.common.steers import SCALE, Steers, stored_steer

WORDS = {"negative": "bad road server", "positive": "good star book"}


@pytest.fixture
def steers():
    return Steers(*3 * torch.randn(2, 2, 32, 4, generator=torch.Generator().manual_seed(0)))


@pytest.fixture
def data(tmp_path):
    rows = [{"text": f"The {text} {text}", "label": label} for label, text in WORDS.items()] * 30
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = [f"data.train={tmp_path / 'texts.jsonl'}", "data.test=null", "steps=60", "learning_rate=0.3", "rank=8"]
    return [f"recipe.{setting}" for setting in settings]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: made(tmp_path / names[-1]))


def made(folder):
    folder.mkdir(exist_ok=True)
    return folder


def logits(engine, steers, attribute, domain):
    chains = chains_for(engine, ["Hi", "The road"], 1)
    return engine.decoder(chains, lambda hidden: steers(hidden, attribute, domain)).logits()[0]


def test_zero_values_give_the_base_logits_and_the_domain_steer_does_not(models, steers):
    engine = engine_for(models.gpt2)
    base = engine.decoder(chains_for(engine, ["Hi", "The road"], 1)).logits()[0]
    assert torch.equal(logits(engine, steers, 0, 0), base)
    assert (logits(engine, steers, 0, 1) - base).abs().max() > 0.1


def test_logits_are_affine_in_the_value_by_one_matrix_and_so_vary_with_the_context(models, steers):
    engine, model = engine_for(models.gpt2, logit_scale="paper"), reference_lm(models.gpt2)
    high, middle, low = (logits(engine, steers, value, 1) for value in (5, 0, -5))
    torch.testing.assert_close(high + low, 2 * middle, atol=1e-4, rtol=1e-4)
    for shift, prompt in zip(high - middle, ["Hi", "The road"], strict=True):
        hidden = model.transformer(torch.tensor([engine.vocabulary.context(prompt)]))[0][0, -1]
        expected = 5 * SCALE * model.lm_head.weight @ steers.up[0] @ steers.down[0].T @ hidden
        torch.testing.assert_close(shift, expected, atol=1e-4, rtol=1e-3)
    assert (high - middle).diff(dim=0).abs().max() > 0.1


def test_training_masks_padding_reads_each_text_once_and_leaves_the_model_alone(models, tmp_path, monkeypatch):
    engine, model = engine_for(models.gpt2), reference_lm(models.gpt2)
    examples = [Example("a good book and a bad movie", 0), Example("The road", 1), Example("a", 1)]
    recipe = RecipeConfig(kind="steer", base=models.gpt2, labels=["a", "b"], steps=5, max_tokens=5)
    read, hidden = [], engine.lm.hidden
    monkeypatch.setattr(training, "load_language_model", lambda *args: engine.lm)
    monkeypatch.setattr(engine.lm, "hidden", lambda ids, mask: read.append(len(ids)) or hidden(ids, mask))
    training.train_steer(engine.lm.checkpoint, recipe, (examples, examples), tmp_path, CPU, 0)
    assert read == [2, 2]  # the training texts and the held-out ones; one token predicts nothing
    assert {name: value.shape for name, value in load_file(tmp_path / "steer.safetensors").items()} == dict.fromkeys(
        ("down", "up"), (2, 32, 8)
    )
    after = training.predictions(engine.lm, examples, recipe)
    for number, example in enumerate(examples[:2]):
        ids = torch.tensor(engine.vocabulary.context(example.text)[:5])
        assert torch.equal(after.targets[after.texts == number], ids[1:])
        torch.testing.assert_close(after.hidden[after.texts == number], model.transformer(ids[None])[0][0, :-1])


def test_a_trained_steer_moves_toward_either_label_and_only_its_own_model(cli, small, models, data):
    code, out, _ = cli("train", "recipe=sentiment_steer", f"recipe.base={models.gpt2}", *data, "output=mine")
    assert code == 0 and "accuracy 1.000" in out
    # Both maps as they were trained: a random model knows nothing of these words without the domain's.
    steered = [*small, "method=lm_steer", "method.steer=mine", "method.value=1", "method.domain=1", "task.prompts=null"]

    def good_less_bad(*words):
        text = "".join(dabexp.generate(["The"] * 8, *steered, *words)[0])
        return text.count("good") + text.count("star") - text.count("bad") - text.count("road")

    assert good_less_bad() > 0 > good_less_bad("task.target=negative") == good_less_bad("constraint.avoid=true")
    assert "trained for gpt2, not llama" in cli(*steered, f"model.name={models.llama}")[2]
    assert "Give negative or positive" in cli(*steered, "method.label=formal")[2]
    assert "is not a steer" in cli(*steered, f"method.steer={models.gpt2}")[2]


def test_a_model_with_no_steer_trains_one_once_and_again_for_other_data(
    small, models, data, cache, tmp_path, forbid, auto
):
    words = [*small, f"model.name={models.llama}", "method=lm_steer", *(f"method.{word}" for word in data)]
    first = dabexp.run(*words, "metrics=none")
    with (tmp_path / "texts.jsonl").open("a") as file:
        file.write('{"text": "a good movie", "label": 1}\n{"text": "a bad movie", "label": 0}\n')
    assert dabexp.run(*words, "metrics=none").folder != first.folder
    assert len(list(tmp_path.glob("*/steer.safetensors"))) == 2
    forbid("dabexp.experiment.train.recipe.train")
    assert len(dabexp.run(*words, "metrics=none", "seed=1").generations) == 12


def test_keywords_are_refused_with_the_reason_and_a_sweep_goes_on(cli, small):
    keywords = [*small, "task=keywords", "task.keywords=book", "metrics=none"]
    code, _, err = cli(*keywords, "method=lm_steer")
    assert code == 1 and "cannot ask for given words" in err
    code, _, err = cli("-m", *keywords, "method=lm_steer,greedy")
    assert code == 0 and "Skipping method=lm_steer" in err


def test_a_steer_for_another_model_is_refused_with_the_bundled_ones_that_fit():
    small = Checkpoint("openai-community/gpt2", "openai-community/gpt2", "0", local=False)
    with pytest.raises(dabexp.UserError, match="for it: bundled:detoxification_steer, bundled:sentiment_steer, "):
        stored_steer("bundled:sentiment_steer_large", small, 768)
