"""A public docstring explains the arguments that there are, and no others. test_docs.py runs its example."""

import inspect
from typing import TypedDict, Unpack

from comind_pg import ComindError, Hit, Mind
from comind_pg.types.base import Configuration
from scripts.reference.docstrings import arguments_of, docstring_of, field_meanings, fields_of, has_fields
from scripts.reference.python import documented_members, exports, has_constructor_arguments, page


def public_names():
    """Each class and function, and each method and property of a class."""
    for module, name, value in exports():
        if inspect.isfunction(value) or inspect.isclass(value):
            yield f"{module.__name__}.{name}", value
        if inspect.isclass(value):
            for member_name, member in documented_members(value).items():
                yield f"{module.__name__}.{name}.{member_name}", member


def argument_problems(value):
    taken = [slot.name for slot in arguments_of(value)]
    explained = [name for name, meaning in docstring_of(value).arguments.items() if meaning]
    missing = [f"does not explain {name}" for name in taken if name not in explained]
    return missing + [f"explains {name}, which it does not take" for name in explained if name not in taken]


def test_every_public_name_has_a_docstring():
    assert [name for name, value in public_names() if not docstring_of(value).paragraphs] == []


def test_every_argument_is_explained_and_no_other():
    callables = {
        name: value for name, value in public_names() if inspect.isfunction(value) or has_constructor_arguments(value)
    }
    assert {"comind_pg.Comind", "comind_pg.Mind.recall", "comind_pg.importing.import_file"} <= set(callables)
    assert [f"{name} {problem}" for name, value in callables.items() for problem in argument_problems(value)] == []


def test_a_missing_a_blank_and_a_stray_explanation_are_found():
    class Options(TypedDict):
        colour: str

    def paint(wall, coats, **options: Unpack[Options]):
        """Paint a wall.

        Args:
            wall: The wall.
            coats:
            brush: The brush.
        """

    assert argument_problems(paint) == [
        "does not explain coats",
        "does not explain colour",
        "explains brush, which it does not take",
    ]


def test_only_real_fields_are_explained_and_all_those_of_a_setting():
    problems = []
    for name, kind in public_names():
        if not has_fields(kind):
            continue
        fields, explained = {slot.name for slot in fields_of(kind)}, set(field_meanings(kind))
        problems += [f"{name} has no field {field}" for field in explained - fields]
        if issubclass(kind, Configuration):
            problems += [f"{name} does not explain {field}" for field in fields - explained]
    assert problems == []


def test_a_docstring_names_only_errors_that_users_can_import():
    public = {name for _, name, value in exports() if inspect.isclass(value) and issubclass(value, ComindError)}
    assert {error for _, value in public_names() for error in docstring_of(value).raises} <= public


def test_the_reference_shows_plain_types_with_defaults_and_meanings():
    text = " ".join(page().split())
    assert f"`since: datetime | date | str | None = None` {docstring_of(Mind.recall).arguments['since']}" in text
    assert f"`passage: str` {field_meanings(Hit)['passage']}" in text
    assert "Annotated" not in text and "Generator" not in text
