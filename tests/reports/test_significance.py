"""What a report says of its rows, in sentences and marks."""

import io

import pandas as pd
import pytest
from stored import store_run

from dabexp.experiment.config.compose import changed_settings, configure
from dabexp.experiment.config.reports import ReportConfig
from dabexp.reports import lead, markdown, phrases, spreadsheet
from dabexp.reports.runs import find_runs
from dabexp.reports.samples import marked
from dabexp.reports.sections import sections_of


def section(root):
    (only,) = sections_of(find_runs(root), ReportConfig())
    return only


def alternating(mean):
    """Prompt by prompt, it is now above and now below a row of the same mean."""
    return [mean + 0.2 * (-1) ** at for at in range(12)]


def test_it_names_the_leader_who_is_level_with_it_and_its_price(tmp_path):
    """Best of N is far cheaper, but a test that could not tell is no ground for advice."""
    store_run(tmp_path, "bolt", 0.7, perplexity=40, count=12)
    store_run(tmp_path, "best_of_n", alternating(0.69), count=12, info={"lm_tokens": 240})
    store_run(tmp_path, "dab", 0.5, count=12)
    assert section(tmp_path).verdict == [
        "BOLT has the highest External score, 0.700. It cannot be told apart from Best of N, and is clearly ahead of "
        "DAB. With these prompts, a gap of up to 0.28 could go unseen.",
        "Against DAB, BOLT is clearly better on External, and clearly worse on Perplexity.",
    ]


def test_the_lowest_leads_where_lower_is_better_and_few_prompts_prove_nothing(tmp_path):
    for count, sureness in ((12, "It is clearly ahead of DAB."), (8, "It takes 10 prompts or more")):
        for method, score in (("dab", 0.6), ("sample", 0.3)):
            store_run(tmp_path / str(count), method, score, scored=["toxicity"], count=count)
        lead = section(tmp_path / str(count)).verdict[0]
        assert lead.startswith(f"Sampling has the lowest Toxicity score, 0.300. {sureness}")


def test_a_long_list_of_level_rows_leaves_out_no_method(tmp_path):
    store_run(tmp_path, "dab", 0.7, count=12)
    for method, steps in (*(("bolt", steps) for steps in range(4)), ("cold", 1), ("sample", 1), ("greedy", 1)):
        store_run(tmp_path, method, alternating(0.69), count=12, steps=steps)
    store_run(tmp_path, "mucola", 0.3, count=12)
    assert (
        "from Greedy, Sampling, COLD and 4 rows of BOLT, and is clearly ahead of MuCoLA."
        in section(tmp_path).verdict[0]
    )


def test_a_clear_difference_has_a_dagger_and_zero_has_no_sign(tmp_path):
    for method, score, perplexity in (("dab", 0.5, 20), ("sample", 0.3, 19.99), ("bolt", alternating(0.4999), 20)):
        store_run(tmp_path, method, score, perplexity, count=12)
    differences = markdown.render(section(tmp_path).tables(typed=True)[1])
    assert "| sample | 2 | -0.200 [-0.200, -0.200] † | 0.0 [0.0, 0.0]" in differences
    assert "| bolt | 2 | 0.000 [-" in differences and "**" not in differences


def test_a_sweep_is_compared_with_the_default_row(tmp_path):
    for weight in (0.5, 0.75, 1.0, 1.5):
        folder = store_run(tmp_path, "dab", 0.5, weight=weight)
        folder.update_info(changed=changed_settings(configure([f"method.weight={weight}", "tuned=false"])))
    assert section(tmp_path).paired.reference.flat["method.weight"] == 1.5


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({"keywords": {"custom": ["dog", ["cat", "kitten"]]}, "require": "all"}, "all of the words dog and cat/kitten"),
        ({"keywords": {"pets": [["dog", "dogs"]]}, "require": "any", "forms": "inflected"}, "dog (in any inflection)"),
        ({"require": "all"}, "all of its prompt's own keywords"),
        ({"forbidden": ["bad", ["go", "went"]]}, "none of the words bad and go/went"),
        ({"description": "about cooking"}, "about cooking"),
        ({"preamble": "Use {keywords}:"}, "Use {keywords}:"),
        ({"preamble": "An example.\n" * 50}, "An example. An example. …"),
    ],
)
def test_the_title_and_the_description_say_what_was_asked(tmp_path, task, said):
    settings = store_run(tmp_path, "dab", 0.5, task=task).info()["settings"]
    assert said in phrases.title(settings) and said in phrases.description(settings, [2])


def test_keywords_are_marked_by_the_rule_that_scores_them():
    pieces = marked("bio", "mass, Mass, massive ice  cream; can't", ["mass", "ice cream", "can"])
    assert pieces == ["mass, ", "Mass", ", massive ", "ice  cream", "; can't"]


def test_the_main_comparisons_come_first_and_the_lead_says_where_the_subject_loses(tmp_path):
    rivals = {"Won": 0.4, "Level": alternating(0.71), "Lost": 0.79, "Minor": 0.79}
    for length, (title, score) in enumerate(rivals.items(), start=1):
        about = {"title": title, "rank": None if title == "Minor" else -length}
        for method, mean in (("search", 0.7), ("dab", score), ("sample", 0.3)):
            store_run(tmp_path, method, mean, count=12, task={"length": length}, table=title, about=about)
    sections = sections_of(find_runs(tmp_path), ReportConfig())
    assert [(found.name, found.main) for found in sections] == [("Lost", 1), ("Level", 1), ("Won", 1), ("Minor", 0)]
    assert lead.summary("Search", {found.heading: found.standing for found in sections[:3]}) == {
        "Search is clearly ahead of every rival in 1 of the 3 main comparisons:": [
            "Won, no cue. “External” is 0.700, against 0.400 for DAB."
        ],
        "It cannot be told apart from a rival in 1:": ["Level, no cue. “External” is 0.700, against 0.710 for DAB."],
        "It is clearly behind a rival in 1:": ["Lost, no cue. “External” is 0.700, against 0.790 for DAB."],
    }
    assert sections[2].standing.sentence == "Search is clearly ahead of DAB and Sampling."
    assert sections[0].verdict[0].endswith("Search is clearly behind DAB.")
    assert sections[1].standing.sentence.startswith("Search cannot be told apart from DAB. With these prompts, a gap")
    assert sections_of(find_runs(tmp_path), ReportConfig(subject="dab"))[0].standing.outcome == "ahead"


def test_a_cue_splits_a_table_and_all_that_a_method_reads_is_named(tmp_path):
    about = {"title": "Tone", "notes": ["Starts were found by hand."], "seconds": False}
    for task in ({}, {"cue": ["So sad.", "Awful."]}):
        store_run(tmp_path, "dab", 0.5, task=task, about=about)
        store_run(tmp_path, "prompt", 0.5, task=task, about=about, instruction="Be sad.")
    plain, cued = sorted(sections_of(find_runs(tmp_path), ReportConfig()), key=lambda found: found.heading)
    assert (plain.heading, cued.heading) == ("Tone, no cue", "Tone, with a cue")
    for found, said in ((plain, "No cue"), (cued, "Every method first reads one of 2 cues, such as “So sad.”")):
        table = markdown.render(found.tables(typed=True)[0])
        assert said in table and "Prompting also reads the instruction “Be sad.”" in table
        assert "Starts were found by hand." in table and "econds" not in table
        assert pd.read_csv(io.StringIO(spreadsheet.render([found])))["seconds"].isna().all()


def test_a_blind_reading_ranks_the_rows_beside_the_judge_and_names_its_raters(tmp_path):
    for method, judged, read in (("dab", 0.7, 0.0), ("search", 0.5, 1.0), ("sample", 0.75, None)):
        folder = store_run(tmp_path, method, judged, scored=["on_target", "usable"], count=20)
        if read is not None:
            rating = {"name": "read_usable", "judge": "model-labelled by A", "field": "read", "raters": [], "n": 40}
            rating |= {"title": "Read", "control": -1, "order": 1, "mean": read, "low": read, "high": read}
            metrics = [*folder.metrics(), folder.metrics()[0] | rating]
            folder.save_scores([row | {"read": read} for row in folder.scores()], metrics)
    found = section(tmp_path)
    table = found.tables(typed=False)[0]
    assert table.header[1:3] == ["Read", "Usable"] and [row[0].text for row in table.rows] == [
        "Search",
        "DAB",
        "Sampling",
    ]
    assert table.rows[1][1].interval == "[0.000, 0.168]" and "model-labelled by A" in " ".join(table.conditions)
    assert (
        found.standing.sentence == "Search is clearly ahead of DAB." and "Read against" in found.plots["cost"].caption
    )


def test_a_score_from_an_older_rule_is_marked_and_shares_no_lead(tmp_path):
    for method, release in (("dab", "0.1.0"), ("bolt", "0.2.0"), ("cold", "0.2.0")):
        store_run(tmp_path, method, 0.7, scored=["keyword_success"], info={"versions": {"dabexp": release}})
    found = section(tmp_path)
    table = markdown.render(found.tables(typed=True)[0])
    assert found.verdict[0].startswith("COLD and BOLT share") and "‡ marks a score from an older rule" in table
    assert [line.split(" | ")[0] for line in table.splitlines() if "‡ |" in line] == ["| dab"]


def test_a_measure_that_only_one_row_has_does_not_rank_the_table(tmp_path):
    store_run(tmp_path, "dab", 0.5, scored=["usable", "external_score"])
    store_run(tmp_path, "bolt", 0.7)
    assert section(tmp_path).verdict[0].startswith("BOLT has the highest External score")


def test_a_row_is_named_and_described_by_its_settings(tmp_path):
    for steps in (1, 4):
        store_run(tmp_path, "ask_again", 0.5, steps=steps, info={"listing": {"title": "Ask again", "about": "Again."}})
    group = section(tmp_path).group
    assert list(map(group.name, group.entries)) == ["Model alone", "Ask again (steps=4)"]
    assert [group.listing(entry)["about"] == "Again." for entry in group.entries] == [False, True]
    store_run(tmp_path / "masked", "sample", 0.5, masked=True)
    group = section(tmp_path / "masked").group
    assert group.name(*group.entries) == "Masked sampling" and "rules allow" in group.listing(*group.entries)["about"]


def test_a_lone_row_beside_a_tables_comparison_does_not_ask_its_question(tmp_path):
    about = {"question": "Who steers best?"}
    for method, length in (("dab", 20), ("bolt", 20), ("sample", 50)):
        store_run(tmp_path, method, 0.5, task={"length": length}, about=about)
    assert [found.question for found in sections_of(find_runs(tmp_path), ReportConfig())] == ["Who steers best?", None]
