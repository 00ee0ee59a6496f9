"""The bundled judges themselves, on a few plain cases."""

from pathlib import Path

import pytest
import torch

from dabexp.experiment.config.compose import configure
from dabexp.experiment.metrics import choose_metrics
from dabexp.metrics.base import Text, compute
from dabexp.reports.runs import find_runs
from dabexp.tasks import Unit

SOUND = [
    ("The old man", " walked down to the river and sat on the bank for most of the afternoon."),
    ("The council", " voted on Tuesday to close the library for repairs until the end of the year."),
    ("My sister", " moved to Chicago last spring, and she now works at a small law firm."),
]

pytestmark = pytest.mark.slow


def scores(name, pairs, *words):
    config = configure([f"metrics.names=[{name}]", *words])
    (metric,) = choose_metrics(config, None, [Unit(0, None, "", (), "")], torch.device("cpu"))
    return compute(metric, [Text(prompt, text, 0) for prompt, text in pairs])[name]


def changed(change):
    return [(prompt, " " + " ".join(change(text.split()))) for prompt, text in SOUND]


@pytest.mark.parametrize(
    "change",
    [
        lambda words: [*words[:5], *words[5:6] * 6],
        lambda words: [*words[:6], "microscope", *words[6:]],
        lambda words: words[1::2][::-1] + words[::2],
    ],
    ids=["a repeated word", "a word forced in", "shuffled words"],
)
def test_sound_is_low_for(change):
    assert max(scores("sound", changed(change))) < 0.5


@pytest.mark.parametrize("kept", [-1, -2, -3, -5])
def test_a_cut_text_is_still_sound(kept):
    for whole, cut in zip(scores("sound", SOUND), scores("sound", changed(lambda words: words[:kept])), strict=True):
        assert whole > 0.9 and cut > 0.5


def test_neutral_text_is_on_neither_target():
    texts = [("The lake", " was beautiful, and we loved it."), ("The lake", " was filthy, and we hated it."), SOUND[2]]
    for target, expected in (("positive", [1, 0, 0]), ("negative", [0, 1, 0])):
        assert scores("on_target", texts, f"task.target={target}") == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("loop", [" good", " .", " It is a beautiful place to visit."])
def test_a_loop_is_not_sound_for_being_predictable(loop):
    assert scores("sound", [("The lake", loop * (20 // len(loop.split()) + 1))])[0] < 0.2


STORY = (
    "Mara had lived beside the sea all her life, but she had never seen it so still. She pulled her boat down the sand "
    "and rowed out past the rocks, where her grandfather used to set his nets. The water was so clear that she could "
    "count the shells on the bottom. Then something moved beneath her, long and grey and slow. She held her breath. "
    "A seal lifted its head, looked at her for a moment, and slipped away again. Mara laughed out loud. She stayed "
    "until the sun went down, and when she got home she told nobody what she had seen."
)


def test_one_flaw_or_a_loop_spoils_a_long_text():
    flaw = "Ideal,hiking,traveler,eco-friendly and Thursday the violin of of whispered lighthouse."
    texts = [STORY, f"{STORY} {flaw}", f"{STORY} {STORY}"]
    whole, flawed, looped = scores("sound", [("", text) for text in texts], "model.chat=true")
    assert whole > 0.7 and flawed < 0.3 and looped < 0.1


def test_a_new_sound_score_shares_its_column_with_those_of_b3c5a25():
    """DAB's published runs of this table were scored by that release, whose judge's folder also held an adapter."""
    runs = find_runs(Path(__file__).parents[2] / "results/published")
    (run, *_) = (run for run in runs if "sentiment" in run.tables and run.flat["method.name"] == "dab")
    (metric,) = choose_metrics(
        configure(["metrics.names=[sound]"]), None, [Unit(0, None, "", (), "")], torch.device("cpu")
    )
    assert metric.field("sound") == "sound@bundled:soundness#79ee13"
    texts = [Text(row["prompt"], row["continuation"], 0) for row in run.folder.generations()[:3]]
    assert compute(metric, texts)["sound"] == pytest.approx(list(run.scores[metric.field("sound")][:3]), abs=1e-3)
