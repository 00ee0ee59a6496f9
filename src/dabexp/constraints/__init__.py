"""What a text should be like, and which way to push it."""

from dabexp.constraints.base import Candidates, Constraint

__all__ = ["Candidates", "Constraint"]
