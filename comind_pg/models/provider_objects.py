"""What an object must be to stand in for a provider that a text would name."""

from collections.abc import Sequence


def provider_problem(provider: object, members: Sequence[str], example: str) -> str | None:
    """The rest of a sentence that starts with the option's name."""
    # A class has its instances' methods, so it would pass below and fail at its first call.
    if isinstance(provider, type):
        return f"must be an instance, not a class: pass {provider.__name__}(...)"
    if not all(hasattr(provider, member) for member in members):
        return f'must be a text such as "{example}", or an object with {", ".join(members)}'
    return None
