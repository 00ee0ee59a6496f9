"""How each method is named and drawn: the same in every table and plot of a report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from matplotlib.colors import is_color_like
from matplotlib.markers import MarkerStyle

from dabexp.checkpoints import digest
from dabexp.experiment.store.folder import Row
from dabexp.experiment.store.old_formats import LISTINGS
from dabexp.presets import shipped
from dabexp.reports.runs import StoredRun

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
_SHAPES = "os^Dv<>p"

# Settings under which a method does something else than its listing says, each with what to say instead.
_VARIANTS: list[tuple[Row, Row]] = [
    (
        {"method.name": "ask_again", "method.steps": 1},
        {"title": "Model alone", "about": "The model reads the rules and replies once, freely. Nothing enforces them."},
    ),
    (
        {"method.name": "sample", "method.masked": True},
        {"title": "Masked sampling", "about": "The model draws among the likeliest tokens that the rules allow."},
    ),
    (
        {"method.name": "dab", "method.proposal": "uniform"},
        {"about": "DAB without its gradient: it decodes again and again, pulled to tokens that are drawn at random."},
    ),
]


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    hollow: bool = False

    @property
    def fill(self) -> str:
        return "white" if self.hollow else self.colour


def styles_of(listings: Mapping[str, Row]) -> dict[str, Style]:
    """A method that states no look, or states another's, gets a hollow marker that follows from its name."""
    styles: dict[str, Style] = {}
    spare = [Style(colour, shape, hollow=True) for colour, shape in product(_COLOURS, _SHAPES)]
    ours = shipped("method")
    for method in sorted(listings, key=lambda method: (method not in ours, method)):
        colour, marker = (listings[method].get(key, "") for key in ("colour", "marker"))
        start = int(digest(method), 16) % len(spare)
        choices = spare[start:] + spare[:start]
        if is_color_like(colour):
            stated = [Style(colour, marker)] if marker and marker in list(MarkerStyle.markers) else []
            choices = [*stated, *(Style(colour, choice.marker, hollow=True) for choice in choices), *choices]
        styles[method] = next((choice for choice in choices if choice not in styles.values()), choices[0])
    return styles


def variant_of(settings: Row) -> Row:
    """What a row's settings, by dotted key, change in its method's listing. `implied` are those that its title says."""
    for wanted, changes in _VARIANTS:
        if wanted.items() <= settings.items():
            return changes | {"implied": list(wanted) if "title" in changes else []}
    return {}


def listings_of(runs: Sequence[StoredRun]) -> dict[str, Row]:
    """By method. What one run leaves unsaid comes from the method's other runs, or from the shipped listings."""
    found: dict[str, Row] = {}
    for run in runs:
        method = run.flat["method.name"]
        said = found.setdefault(method, {"title": method} | LISTINGS.get(method, {}))
        said |= {key: value for key, value in run.listing.items() if value}
    shared = Counter(listing["title"] for listing in found.values())  # one class may run under two names
    return {
        method: listing | {"title": f"{listing['title']} ({method})"} if shared[listing["title"]] > 1 else listing
        for method, listing in found.items()
    }
