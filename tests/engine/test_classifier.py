import pytest
import torch
import transformers as tf
from tiny import DECODER, reference_classifier

from dabexp.checkpoints import locate
from dabexp.engine.classifier import Classifier, Readout

TEXTS = [(5, 6, 7), (8, 9, 10, 11, 12), (13,), (5, 9, 7, 20)]


@pytest.mark.parametrize("family", ["roberta", "bert", "llama"])
def test_padding_scores_texts_of_any_lengths_in_one_pass_and_changes_no_score(models, family):
    torch.manual_seed(0)
    if family == "llama":
        model = tf.LlamaForSequenceClassification(tf.LlamaConfig(vocab_size=30, **DECODER | {"pad_token_id": 1})).eval()
    else:
        model = reference_classifier(getattr(models, family))
    classifier, readout = Classifier(model, locate(getattr(models, family))), Readout(1, "margin")
    expected, passes = classifier.values(TEXTS, readout), []
    classifier.pads = True  # as on a GPU
    model.register_forward_hook(lambda *_: passes.append(1))
    torch.testing.assert_close(classifier.values(TEXTS, readout), expected, atol=1e-4, rtol=1e-4)
    assert len(passes) == 1


def test_only_a_gpu_pads_and_only_for_a_model_that_has_a_padding_token(models):
    def pads(name, device):
        return Classifier(reference_classifier(name).to(device), locate(name)).pads

    assert pads(models.roberta, "meta") and not pads(models.roberta, "cpu") and not pads(models.reward, "meta")
