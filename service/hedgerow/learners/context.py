"""The context of a question: the features beside its advice, as learners see them.

Each is a FEATURE record. Its ``column`` is a hash of its name, which is odd if the feature is text. Its ``value`` is
the number, or a hash of the text. Nothing is kept by name, so no vocabulary grows, however many features there are.
"""

from typing import Any

from hedgerow.jit import inner
from hedgerow.learners.draws import scramble


@inner
def is_text(feature: Any) -> bool:
    return feature.column & 1 == 1


@inner
def identity(feature: Any) -> int:
    """A hash of a number's name, or of a text together with its name."""
    return scramble(feature.column, int(feature.value)) if is_text(feature) else feature.column
