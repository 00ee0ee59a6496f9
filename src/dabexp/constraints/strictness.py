"""A matcher takes all that is valid, so that a model's own valid text comes through unchanged.

Where a rule overrides the model, some valid texts are traps: more white space, say, in place of a refused token. So
such a matcher also has a strict form, which takes fewer. It is for choosing a substitute, and for masks.
"""

from typing import Protocol, runtime_checkable

from dabexp.constraints.matcher import AfterSpace, AllOf, Matcher


@runtime_checkable
class HasStrictForm(Protocol):
    def strict(self) -> Matcher:
        """At the same place in the text. All the matchers that follow from it are strict too."""


def strict(matcher: Matcher) -> Matcher:
    if isinstance(matcher, AllOf):
        return AllOf(list(map(strict, matcher.matchers)))
    if isinstance(matcher, AfterSpace):
        return AfterSpace(strict(matcher.inner))
    return matcher.strict() if isinstance(matcher, HasStrictForm) else matcher
