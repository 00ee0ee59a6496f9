"""A recipe's training texts."""

import json

from dabexp.experiment.config.training import DataConfig, RecipeConfig
from dabexp.experiment.train.data import load_examples


def test_yelps_escapes_are_read(tmp_path):
    rows = [{"text": r'Good.\n\nSo \""good\"".', "label": label} for label in (0, 1)]
    (path := tmp_path / "yelp_polarity.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe = RecipeConfig(labels=["no", "yes"], data=DataConfig(train=str(path), test=str(path)))
    assert load_examples(recipe, 0)[0][0].text == 'Good.\n\nSo "good".'
