"""The published tables, and the README's figures, follow from the published runs."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "results/published"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_tables_rebuild_byte_for_byte(cli, tmp_path):
    shutil.copytree(PUBLISHED / "runs", tmp_path / "results/runs")
    assert cli("report")[0] == 0
    assert contents(tmp_path / "results/tables") == contents(PUBLISHED / "tables")


def test_the_readmes_table_quotes_the_published_one():
    tables = (PUBLISHED / "tables/sentiment.md").read_text().replace("**", "").split("### ")
    (table,) = [text for text in tables if text.startswith("sentiment (negative); openai-community/gpt2; 15 prompts")]
    rows = re.findall(r"^\| `(\w+)` \| (\d.*) \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert rows
    for method, cells in rows:
        (published,) = [line for line in table.splitlines() if line.startswith(f"| {method} | bf16 |")]
        assert set(cells.split(" | ")) <= set(published.strip("| ").split(" | "))
