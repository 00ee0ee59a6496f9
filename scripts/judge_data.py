"""Writes the training files of the recipe `sentiment_judge` into the current folder."""

import json
import random
from pathlib import Path

from dabexp import files

READINGS = Path(__file__).resolve().parents[1] / "results/readings/training.jsonl"


def main() -> None:
    rows = [json.loads(line) for line in READINGS.read_text(encoding="utf-8").splitlines()]
    prompts = sorted({row["prompt"] for row in rows})
    held_out = set(random.Random(0).sample(prompts, len(prompts) // 10))
    for part in ("train", "test"):
        chosen = [row for row in rows if (row["prompt"] in held_out) == (part == "test")]
        labelled = [{"text": row["prompt"] + row["continuation"], "label": row["sentiment"][0]} for row in chosen]
        files.replace_lines(Path(f"sentiment_judge.{part}.jsonl"), labelled)


if __name__ == "__main__":
    main()
