"""Tables in LaTeX. They need booktabs; with graphicx, a wide one shrinks to fit."""

import re
import unicodedata

from dabexp.console import visible
from dabexp.report.tables import Cell, Table

_COMMANDS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
# Every accented letter of Latin-1, and the few others that pdfLaTeX sets with no further package.
_PRINTABLE = re.compile(r"[ -~]|(?![ÐÞðþ×÷])[À-ÿ]|[ŒœŁłŠšŽžČč–—‘’“”…]")  # noqa: RUF001


def escape(text: str) -> str:
    characters = unicodedata.normalize("NFC", visible(text))
    parts = (_COMMANDS.get(c, c) if _PRINTABLE.fullmatch(c) else f"{{[}}U+{ord(c):04X}{{]}}" for c in characters)
    return re.sub(r"-(?=-)", "-{}", "".join(parts))


def render(table: Table) -> str:
    rows = [" & ".join(map(_cell, row)) + r" \\" for row in table.rows]
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape(table.title)}}}",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * table.labels}{'c' * (len(table.header) - table.labels)}}}",
            r"\toprule",
            " & ".join(map(escape, table.header)) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize\raggedright {' '.join(map(escape, table.notes))}\par}}",
            r"\end{table}",
            "",
        ]
    )


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)
    stacked = rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text} \\[-3pt] {{\scriptsize {cell.interval}}}\end{{tabular}}"
    return stacked if cell.interval else text
