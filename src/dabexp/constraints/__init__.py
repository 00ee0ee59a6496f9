"""What a text should be like. Combine constraints with `&`.

A function that is exported here is a rule, and notation.py gives it a form in YAML. Several hide the module of the same
name, which `from dabexp.constraints.json import Json` still finds.
"""

from dabexp.constraints.base import Constraint, ConstraintSpec
from dabexp.constraints.classifier import classifier
from dabexp.constraints.counts import count
from dabexp.constraints.function import function
from dabexp.constraints.json import json
from dabexp.constraints.lark import grammar
from dabexp.constraints.makers import choice, described, ends_with, forbid, keywords, occurs, regex, starts_with
from dabexp.constraints.protocols import Candidates, Capability, Measurement
from dabexp.constraints.quote import quote
from dabexp.constraints.tools import tools
from dabexp.constraints.units import each

__all__ = [
    "Candidates",
    "Capability",
    "Constraint",
    "ConstraintSpec",
    "Measurement",
    "choice",
    "classifier",
    "count",
    "described",
    "each",
    "ends_with",
    "forbid",
    "function",
    "grammar",
    "json",
    "keywords",
    "occurs",
    "quote",
    "regex",
    "starts_with",
    "tools",
]
