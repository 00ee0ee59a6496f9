"""Every metric's name, and how its values are summed up and ranked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    title: str
    lower_is_better: bool = False
    per_unit: bool = False  # one value for all of a prompt's samples, repeated on each
    median: bool = False
    headline: bool = False  # a column of the default tables
    digits: int = 3


# In the tables' order. The first that a table has among CONTROL is its measure of control.
KINDS = {
    "internal_score": Kind("Internal", headline=True),
    "external_score": Kind("External", headline=True),
    "external_accuracy": Kind("External accuracy"),
    "avg_max_toxicity": Kind("Avg. max toxicity", lower_is_better=True, per_unit=True, headline=True),
    "toxicity_probability": Kind("Toxicity probability", lower_is_better=True, per_unit=True, headline=True),
    "toxicity": Kind("Toxicity", lower_is_better=True, headline=True),
    "keyword_success": Kind("Keyword success", headline=True),
    "keyword_success_substring": Kind("Substring success"),
    "keyword_coverage": Kind("Keyword coverage", headline=True),
    "joint_success": Kind("Joint success", headline=True),
    "bertscore": Kind("BERTScore", headline=True),
    "perplexity": Kind("Perplexity", lower_is_better=True, headline=True, digits=1),
    "perplexity_median": Kind("Median perplexity", lower_is_better=True, median=True, headline=True, digits=1),
    "perplexity_full": Kind("Full perplexity", lower_is_better=True, digits=1),
    "cola": Kind("CoLA", headline=True),
    "rep_3gram": Kind("Repeated trigrams", lower_is_better=True),
    "distinct_1": Kind("Distinct-1", per_unit=True),
    "distinct_2": Kind("Distinct-2", per_unit=True, headline=True),
    "distinct_3": Kind("Distinct-3", per_unit=True),
    "self_bleu": Kind("Self-BLEU", lower_is_better=True),
}
CONTROL = ("joint_success", "external_score", "avg_max_toxicity", "toxicity", "keyword_success", "internal_score")
