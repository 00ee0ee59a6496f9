"""What a text should be like. Combine constraints with `&`."""

from dabexp.constraints.base import Constraint, ConstraintSpec

# After the modules of the same names, so that these mean the functions.
from dabexp.constraints.makers import (
    choice,
    classifier,
    count,
    described,
    each,
    ends_with,
    forbid,
    function,
    json,
    keywords,
    occurs,
    regex,
    starts_with,
)
from dabexp.constraints.protocols import Candidates, Capability, Measurement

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
    "json",
    "keywords",
    "occurs",
    "regex",
    "starts_with",
]
