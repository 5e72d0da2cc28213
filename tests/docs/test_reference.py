"""The reference describes the public names, and those agree across Python and SQL."""

import inspect

import pytest

from comind_pg import AsyncComind, AsyncMind, Comind, Mind
from scripts.reference import files

# Each of these calls a model or several functions, or none.
COMPOSITE = {
    *("compile_context", "record_turn", "run_agent", "verify_audit", "maintain", "reembed", "remember_batches"),
    *("export_tenant", "import_tenant", "using", "within", "stream_agent", "resume_stream"),
}


def methods(kind):
    return {name: method for name, method in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}


def test_the_reference_pages_are_current(admin):
    generated = files(admin)
    assert [path.name for path, text in generated.items() if path.read_text() != text] == [], "Run `make reference`."


def test_a_public_function_needs_a_comment(admin):
    with admin.transaction(force_rollback=True):
        admin.execute("CREATE FUNCTION comind.new_job() RETURNS integer RETURN 1")
        with pytest.raises(SystemExit, match=r"COMMENT ON FUNCTION for comind\.new_job"):
            files(admin)


def test_a_method_has_the_name_of_its_sql_function(admin):
    functions = admin.execute("SELECT proname FROM pg_proc WHERE pronamespace = 'comind'::regnamespace")
    assert set(methods(Mind)) - {name for [name] in functions} == COMPOSITE


def test_the_async_classes_take_the_same_arguments():
    for blocking, awaited in ((Mind, AsyncMind), (Comind, AsyncComind)):
        ours, theirs = (
            {name: list(inspect.signature(method).parameters) for name, method in methods(kind).items()}
            for kind in (blocking, awaited)
        )
        assert ours == theirs
