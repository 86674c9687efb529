"""The exception for invalid user input."""

from collections.abc import Iterable
from difflib import get_close_matches


class CascnetError(ValueError):
    """An error in the user's data or configuration. The CLI prints it without a traceback."""


def create_unknown_name_error(category: str, name: object, choices: Iterable[str]) -> CascnetError:
    """Return an error for a `name` that is not in `choices`, suggesting the closest match.

    Args:
        category: What `name` identifies, such as "model" or "metric".
        name: The invalid name.
        choices: The valid names.
    """
    choices = sorted(choices)
    sentences = [f"Unknown {category} {name!r}."]
    matches = get_close_matches(str(name).lower(), choices, n=1)
    if matches:
        sentences.append(f"Did you mean {matches[0]!r}?")
    if choices:
        sentences.append(f"Choose from: {', '.join(choices)}.")
    else:
        sentences.append("There are no valid choices.")
    return CascnetError(" ".join(sentences))
