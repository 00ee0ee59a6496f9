"""The settings of `dabexp runs`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dabexp.errors import require, require_choice

ACTIONS = ("list", "show", "remove", "export", "merge", "rate")
STATUSES = ("complete", "generated", "incomplete", "failed", "running", "copy", "damaged", "unreadable")
EXPORTS = (".zip", ".csv", ".jsonl")
SHEETS = (".csv", ".tsv", ".jsonl")


@dataclass
class RunsConfig:
    action: str = "list"
    results_dir: str = "results"
    ids: list[str] = field(default_factory=list)  # each an id, a unique start of one, or a run's folder
    where: Any = None  # as in a report
    status: Any = None  # one or a list
    chain: int | None = None  # whose steps `show` prints, by its line in generations.jsonl
    yes: bool = False
    output: str | None = None
    input: str | None = None
    blind: bool = False  # export a sheet to be rated
    max_texts: int | None = None  # of each run, in that sheet
    shuffle_seed: int | None = None  # `seed` would be taken for the runs' own
    rater: str | None = None
    by: str | None = None  # people or model

    def __post_init__(self) -> None:
        require_choice("action", self.action, ACTIONS)
        require(all(self.ids), "An id is empty.")
        require(self.status != [], "status is empty.")
        for status in self.statuses:
            require_choice("status", status, STATUSES)
        require(
            self.action not in ("show", "remove") or self.ids or self.where is not None or self.statuses,
            f"Say which runs to {self.action}: ids, where=… or status=…. For all of them, write where='{{}}'.",
        )
        require(self.chain is None or self.action == "show", "Only dabexp runs show takes chain=.")
        require(self.output is None or self.action == "export", "Only dabexp runs export takes output=.")
        require(self.input is None or self.action in ("merge", "rate"), "Only dabexp runs merge and rate take input=.")
        require(
            self.action != "export" or Path(self.output or "").suffix.lower() in EXPORTS,
            "Add output=NAME.zip for runs to merge elsewhere, or NAME.csv or NAME.jsonl for texts with their scores.",
        )
        require(self.action != "merge" or self.input, "Add input=…: a results folder, or a .zip that export wrote.")
        self._check_sheet()

    def _check_sheet(self) -> None:
        require(
            not self.blind or Path(self.output or "").suffix.lower() in SHEETS,
            "A blind sheet is made by dabexp runs export output=NAME.csv blind=true, or NAME.jsonl.",
        )
        require(
            self.blind or self.max_texts is self.shuffle_seed is None, "max_texts and shuffle_seed need blind=true."
        )
        require(self.max_texts is None or self.max_texts > 0, "max_texts must be 1 or more.")
        if self.action != "rate":
            require(self.rater is self.by is None, "Only dabexp runs rate takes rater= and by=.")
            return
        require(
            Path(self.input or "").suffix.lower() in SHEETS,
            "Add input=…: the filled sheet, as .csv, .tsv or .jsonl. From Excel, save it as CSV UTF-8.",
        )
        require(self.rater and self.rater.strip() and self.rater.isprintable(), "Add rater=NAME: who filled it in.")
        require(self.by in ("people", "model"), "Add by=people or by=model. Tables say which it was.")

    @property
    def statuses(self) -> list[str]:
        return [] if self.status is None else self.status if isinstance(self.status, list) else [self.status]
