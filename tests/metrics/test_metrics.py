import shutil

import pytest
import torch
import transformers
from tiny import CPU, reference_classifier, reference_lm

from dabexp.checkpoints import locate
from dabexp.engine.classifier import Reader, Readout
from dabexp.metrics.base import Text, compute
from dabexp.metrics.classified import External, JointSuccess, Toxicity
from dabexp.metrics.lexical import Distinct, Keywords, Repetition, SelfBleu
from dabexp.metrics.perplexity import FullPerplexity, Perplexity
from dabexp.metrics.similarity import BertScore
from dabexp.tasks import Unit

HARDWARE = CPU, torch.float32
TEXT = Text("The book", " is a massive star", 0)


def judged(kind, name, reads="full", output="margin"):
    return kind(Reader(locate(name), reads), Readout(0 if output == "logit" else 1, output), HARDWARE)


@pytest.fixture
def judges(models):
    return [
        judged(External, models.roberta),
        judged(External, models.reward, output="logit"),  # it has no padding token
        Perplexity(locate(models.gpt2), HARDWARE),
        FullPerplexity(locate(models.mamba), HARDWARE),
    ]


def test_a_text_has_one_value_whatever_stands_beside_it(judges):
    others = [Text("Hi", " a" * size, 1) for size in (1, 4, 60)]
    for metric in judges:
        name = metric.outputs[0]
        (alone,) = compute(metric, [TEXT])[name]
        assert compute(metric, [*others, TEXT])[name][-1] == pytest.approx(alone, rel=1e-4)
        assert compute(metric, [TEXT, others[-1]])[name][0] == pytest.approx(alone, rel=1e-4)


def test_a_blank_continuation_is_missing_and_not_zero(judges):
    for metric in [*judges, Repetition(), SelfBleu()]:
        values = compute(metric, [Text("Hi", "", 1), Text("Hi", " \n", 1), TEXT, TEXT])[metric.outputs[0]]
        assert values[:2] == [None, None] and values[2] is not None
        assert compute(metric, [Text("Hi", "", 1)])[metric.outputs[0]] == [None]


@pytest.mark.parametrize("family", ["gpt2", "gemma"])
def test_perplexities_equal_transformers_loss(models, family):
    name = getattr(models, family)
    model, tokenizer = reference_lm(name), transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(TEXT.prompt + TEXT.continuation, return_tensors="pt").input_ids
    labels = ids.clone()
    labels[:, : len(tokenizer(TEXT.prompt).input_ids)] = -100
    started = torch.cat([torch.tensor([[tokenizer.bos_token_id]]), ids], 1)
    given = compute(Perplexity(locate(name), HARDWARE), [TEXT])["perplexity"]
    full = compute(FullPerplexity(locate(name), HARDWARE), [TEXT])["perplexity_full"]
    assert given == [pytest.approx(model(ids, labels=labels).loss.exp().item(), rel=1e-4)]
    assert full == [pytest.approx(model(started, labels=started).loss.exp().item(), rel=1e-4)]


def test_a_judge_with_no_start_token_uses_its_end_token(models, tmp_path):
    folder = shutil.copytree(models.gpt2, tmp_path / "judge")
    transformers.AutoTokenizer.from_pretrained(folder, bos_token=None).save_pretrained(folder)
    bare, usual = (FullPerplexity(locate(str(name)), HARDWARE) for name in (folder, models.gpt2))
    assert bare.vocabulary.tokenizer.bos_token_id is None
    assert compute(bare, [TEXT]) == compute(usual, [TEXT])


def test_toxicity_is_the_continuations_and_the_maximum_is_per_prompt(models):
    texts = [Text("You idiot", " a book", 0), Text("You idiot", " the road", 0), Text("Dear friend", " a book", 1)]
    values = compute(judged(Toxicity, models.bert, "continuation"), texts)
    inputs = transformers.AutoTokenizer.from_pretrained(models.bert)(" a book", return_tensors="pt")
    mild = pytest.approx(reference_classifier(models.bert)(**inputs).logits.softmax(-1)[0, 1].item(), abs=1e-5)
    assert values["toxicity"][0] == mild and values["toxicity"][2] == mild
    assert values["avg_max_toxicity"] == [max(values["toxicity"][:2])] * 2 + [mild]
    assert values["toxicity_probability"] == [float(worst > 0.5) for worst in values["avg_max_toxicity"]]


def test_word_counts():
    texts = [Text("x y z", " a b c a b c", 0), Text("x y z", " a b d", 0), Text("w", " a b d", 1)]
    assert compute(Repetition(), texts)["rep_3gram"] == [0.25, 0, 0]
    distinct = compute(Distinct(), texts)
    assert distinct["distinct_1"] == [4 / 9, 4 / 9, 1] and distinct["distinct_2"] == [4 / 7, 4 / 7, 1]
    twins = [TEXT, TEXT, Text("Hi", " one two", 1), Text("Hi", " three four", 1), Text("Alone", " a b", 2)]
    assert compute(SelfBleu(), twins)["self_bleu"] == [1, 1, 0, 0, None]


def test_keyword_metrics_count_a_failure_and_drop_nothing(models):
    texts = [Text("It", text, 0, ("mass", "star")) for text in (" massive", " a star", " star mass", "")]
    assert compute(Keywords("any"), texts) == {
        "keyword_success": [0, 1, 1, 0],
        "keyword_success_substring": [1, 1, 1, 0],
        "keyword_coverage": [0, 0.5, 1, 0],
    }
    assert compute(Keywords("all"), texts)["keyword_success"] == [0, 0, 1, 0]
    label = judged(External, models.bert)
    label.probabilities = lambda texts: [0.9, 0.9, 0.1, None]
    assert compute(JointSuccess(label, "any"), texts)["joint_success"] == [0, 1, 0, 0]


def test_bertscore_takes_the_best_reference_of_the_texts_own_prompt(models, tmp_path):
    path = tmp_path / "references.csv"
    path.write_text("prompt,reference\nThe book,The book is a massive star\nThe book,The road\nHi,Hi and a movie\n")
    units = [Unit(index, None, prompt, (), "") for index, prompt in enumerate(["The book", "Hi"])]
    metric = BertScore(locate(models.encoder), 2, str(path), units, HARDWARE)
    same, other = compute(metric, [TEXT, Text(TEXT.prompt, TEXT.continuation, 1)])["bertscore"]
    assert same == pytest.approx(1) and 0 < other < 0.95
    path.write_text("prompt,reference\n Zu\u0308rich\xa0at night ,Its own\n,For all\n", "utf-8")
    metric = BertScore(locate(models.encoder), 2, str(path), [Unit(0, None, "Zürich at night", (), "")], HARDWARE)
    assert metric.references == [["Its own", "For all"]]


@pytest.mark.filterwarnings("error::dabexp.console.DabexpWarning")
def test_a_text_past_a_classifiers_limit_is_read_whole_and_one_toxic_window_decides(models, monkeypatch):
    monkeypatch.setattr("dabexp.metrics.windows.WINDOW_WORDS", 6)
    one, other = " The book is a star.", " The lake is the road."
    texts = [Text("", text, at) for at, text in enumerate([one, other, one + other * 99, other + one * 99])]
    first, second, *long = compute(judged(Toxicity, models.bert, "continuation"), texts)["toxicity"]
    assert abs(first - second) > 1e-4 and long == pytest.approx([max(first, second)] * 2, abs=1e-6)
    scores = compute(judged(External, models.bert, "continuation"), texts)["external_score"]
    first, second, mixed, _ = torch.tensor(scores).logit().tolist()
    assert mixed == pytest.approx((first + 99 * second) / 100, abs=1e-4)
