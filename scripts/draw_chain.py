"""Draws docs/chain.svg: the steps of one real chain of DAB on GPT-2, as the README's command prints them."""

import io
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme

import dabexp
from dabexp.experiment.store.folder import RunFolder
from dabexp.steps import steps_of

RUN = [
    'prompt="The horse"',
    "trace=true",
    "task.target=negative",
    "task.length=12",
    "task.samples=1",
    "precision=fp32",
    "metrics=none",
]
TITLE = "DAB steers “The horse” toward a negative text"
PICTURE = Path(__file__).parents[1] / "docs" / "chain.svg"
COLUMNS = 106  # so that no step wraps
# The picture has a background of its own, so it reads the same on a light page and on a dark one.
_BACKGROUND, _TEXT = (22, 27, 34), (240, 246, 252)
_GREEN, _MAGENTA, _CYAN = (86, 211, 100), (255, 155, 206), (121, 192, 255)
THEME = TerminalTheme(_BACKGROUND, _TEXT, [_BACKGROUND, _TEXT, _GREEN, _TEXT, _TEXT, _MAGENTA, _CYAN, _TEXT])
# rich's own template fetches a font.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">
{matrix}
</g>
</svg>
"""


def draw() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(dabexp.run(*RUN, results_dir=scratch).folder)
        sample, trace = folder.generations()[0], folder.trace()[0]
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    dabexp.print_steps(steps_of(trace["steps"], sample["continuation"]), console)
    return console.export_svg(title=TITLE, theme=THEME, code_format=TEMPLATE, unique_id="chain")


if __name__ == "__main__":
    PICTURE.write_text(draw(), encoding="utf-8")
