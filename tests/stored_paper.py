"""Run folders on the paper's sentiment task, for the verdict."""

from stored import store_run

QUOTING = {"title": "Sentiment", "quoted": "sentiment"}


def store_sentiment(root, perplexities=None, count=12, task=None, **scores):
    """A run for each method, with that score as its External and its CoLA."""
    for method, score in scores.items():
        perplexity = (perplexities or {}).get(method, 20.0)
        scored = ["external_score", "cola"]
        store_run(root, method, score, perplexity, scored=scored, count=count, task=task, about=QUOTING)
