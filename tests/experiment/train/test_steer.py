import pytest
import torch
from safetensors.torch import load_file
from tiny import CPU

from dabexp.checkpoints import locate
from dabexp.engine.language_model import load_language_model
from dabexp.experiment.config.compose import checked, compose, config_loader, configure
from dabexp.experiment.config.training import TrainConfig
from dabexp.experiment.train import means
from dabexp.experiment.train.data import load_examples
from dabexp.experiment.train.recipe import train
from dabexp.experiment.train.steer import DEFAULT_VALUE, divergence, predictions
from dabexp.methods.caa import MEANS_FILE
from dabexp.methods.common.steers import Steers


def composed(*words):
    with config_loader() as loader:
        return checked(compose(loader, "train", words), TrainConfig)


def test_a_custom_steer_is_fitted_to_the_default_value(models, tmp_path):
    (tmp_path / "texts.csv").write_text("text,label\n" + "The bad bad bad,dull\nThe good good good,fine\n" * 30)
    settings = [f"base={models.gpt2}", f"data.train={tmp_path / 'texts.csv'}", "name=mine", "labels=[dull,fine]"]
    settings += ["steps=60", "learning_rate=0.3", "rank=8"]
    words = ["recipe=custom_steer", "device=cpu", *(f"recipe.{setting}" for setting in settings)]
    lm = load_language_model(locate(models.gpt2), CPU, torch.float32)

    def trained_divergence(config):
        hidden = predictions(lm, load_examples(config.recipe, 0)[1], config.recipe).hidden
        return divergence(lm, Steers.load(train(config)[0], CPU), hidden, DEFAULT_VALUE)

    fitted = composed(*words, f"output={tmp_path / 'fitted'}")
    assert trained_divergence(fitted) == pytest.approx(fitted.recipe.max_kl, rel=0.15)
    unfitted = composed(*words, f"output={tmp_path / 'unfitted'}", "recipe.max_kl=null")
    assert trained_divergence(unfitted) > 2 * fitted.recipe.max_kl


@pytest.mark.parametrize("rows", ["The bad,dull\nThe good,fine\n", "A bad road,dull\nThe good book,fine\n"])
def test_custom_means_of_pairs_or_other_texts_are_fitted_to_the_default_strength(models, tmp_path, rows):
    (tmp_path / "texts.csv").write_text("text,label\n" + rows * 10)
    settings = [f"base={models.gpt2}", f"data.train={tmp_path / 'texts.csv'}", "name=mine", "labels=[dull,fine]"]
    config = composed("recipe=custom_means", f"output={tmp_path / 'out'}", *(f"recipe.{word}" for word in settings))
    stored = load_file(train(config)[0] / MEANS_FILE)["means"]
    lm, held_out = load_language_model(locate(models.gpt2), CPU, torch.float32), load_examples(config.recipe, 0)[1]
    assert means.divergence(lm, stored, held_out, 32) == pytest.approx(config.recipe.max_kl, rel=0.15)


@pytest.mark.parametrize(
    ("method", "settings"), [("lm_steer", {"value": DEFAULT_VALUE}), ("caa", {"strength": 1, "depth": 0.5})]
)
def test_steers_are_fitted_at_their_methods_defaults(method, settings):
    run = ["task=attribute", "constraint.name=mine", "constraint.label=fine", f"method={method}", "model.chat=false"]
    assert settings.items() <= configure(run).method.items()


@pytest.mark.parametrize(
    "name",
    ["sentiment_steer", "sentiment_steer_cased", "detoxification_steer", "sentiment_pairs", "detoxification_pairs"],
)
def test_the_bundled_steers_are_not_scaled(name):
    assert composed(f"recipe={name}").recipe.max_kl is None
