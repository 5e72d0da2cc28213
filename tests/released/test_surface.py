"""Nothing that a release made public is lost or narrowed, and the check notices each way in which it could be."""

import inspect
from pathlib import Path
from typing import Literal

import pytest
import typer
from pydantic import Field, create_model

import comind_pg
from comind_pg import Mind, cli, extending, importing, results
from comind_pg.inspector.pages import PAGES
from comind_pg.integrations.mcp import shapes
from comind_pg.integrations.mcp.tools import TOOLS
from comind_pg.settings import Settings
from scripts.surface import current_surface, packaging, python, sql
from scripts.surface.contract import breaks, loads

RELEASES = {path.parent.name: path for path in sorted(Path(__file__).parent.glob("*/surface.json"))}


def problems(admin, release="0.1.0"):
    return breaks(loads(RELEASES[release].read_text()), current_surface(admin))


@pytest.fixture
def catalogue_only(admin, monkeypatch):
    """For a test that alters a type and not the functions that fill it, after which recall cannot run."""
    seen = list(sql.observed(admin))
    monkeypatch.setattr(sql, "observed", lambda connection: seen)


@pytest.mark.parametrize("release", RELEASES)
def test_the_released_surface_is_whole(admin, release):
    assert problems(admin, release) == [], "This breaks users' programs. Restore it: the released file never changes."


def test_python_names_that_are_lost_or_narrowed(admin, monkeypatch):
    def get(self, memory_id: str) -> results.Memory | None: ...

    def history(self, id: str, *, since: str) -> list[results.Memory]: ...

    def contexts(self, context: str = "users") -> list[str]: ...

    def close_turn(self) -> None: ...

    for changed in (get, history, contexts, close_turn):
        changed.__module__ = "comind_pg"
        monkeypatch.setattr(extending.MemoryStore if changed is close_turn else Mind, changed.__name__, changed, False)
    monkeypatch.setattr(comind_pg, "__all__", [name for name in comind_pg.__all__ if name != "doctor"])
    monkeypatch.setattr(comind_pg, "NotFoundError", type("NotFoundError", (comind_pg.ComindError,), {}))
    monkeypatch.setattr(results, "Usage", create_model("Usage", access=(float | None, ...), uses=(int, ...)))
    assert set(problems(admin)) >= {
        "python comind_pg.doctor is gone",
        "python comind_pg.Mind.get(id) is gone",
        "python comind_pg.Mind.get() now demands: may be None",
        "python comind_pg.Mind.history() now demands: argument since",
        "python comind_pg.Mind.history(id) no longer offers: accepts UUID",
        "python comind_pg.Mind.contexts(context) no longer offers: default ''",
        "python comind_pg.NotFoundError() no longer offers: caught as LookupError",
        "python comind_pg.extending.MemoryStore() now demands: member close_turn",
        "python comind_pg.results.Usage.consolidation is gone",
        "python comind_pg.results.Usage.access now demands: may be None",
        "python comind_pg.results.Usage() now demands: field uses",
    }


def test_settings_commands_tools_and_routes_that_are_lost_or_narrowed(admin, monkeypatch):
    def status(tenant: str = typer.Option(...)): ...

    narrowed = create_model("Settings", __base__=Settings, pool_size=(int, Field(default=10, ge=2)))
    monkeypatch.setattr(python, "Settings", narrowed)
    monkeypatch.setattr(cli.app, "registered_commands", [])
    cli.app.command()(status)
    monkeypatch.delitem(TOOLS, "why")
    monkeypatch.delitem(PAGES, "/health")
    assert set(problems(admin)) >= {
        "setting Settings.pool_size now refuses values below 2",
        "command comind-pg recall is gone",
        "command comind-pg status --json is gone",
        "command comind-pg status now demands: --tenant",
        "mcp why is gone",
        "route /health is gone",
    }


def test_sql_that_is_lost_or_narrowed(admin, catalogue_only):
    admin.execute("""
        DROP FUNCTION comind.reopen;
        CREATE FUNCTION comind.close(tenant text, id uuid, reason int DEFAULT NULL) RETURNS int RETURN 1;
        REVOKE EXECUTE ON FUNCTION comind.history FROM comind_app, PUBLIC;
        ALTER TYPE comind.usage DROP ATTRIBUTE access;
        ALTER VIEW comind_analytics.turns RENAME model TO llm;
        DELETE FROM comind_private.ranking_weights WHERE name = 'asking';
        UPDATE comind_private.ranking_weights SET high = standard WHERE name = 'bm25_b';
    """)
    assert set(problems(admin)) >= {
        "function comind.reopen is gone",
        "function comind.close now demands: a choice among overloads",
        "function comind.history no longer offers: granted to comind_app",
        "type comind.usage.access is gone",
        "type comind.usage.consolidation no longer offers: position 2",
        "view comind_analytics.turns.model is gone",
        "weight asking is gone",
    }
    assert any(problem.startswith("weight bm25_b now refuses values above") for problem in problems(admin))


def test_nested_fields_values_and_special_methods_that_are_lost(admin, monkeypatch):
    monkeypatch.delitem(shapes.Shown.model_fields, "speaker")
    monkeypatch.delattr(results.Page, "__len__")
    monkeypatch.setattr(importing, "Format", Literal["json"])
    monkeypatch.setattr(results, "Goal", create_model("Goal", status=(Literal["active", "done"], ...)))
    assert set(problems(admin)) >= {
        "mcp recall.memories.speaker is gone",
        "python comind_pg.results.Page.__len__ is gone",
        "python comind_pg.importing.Format no longer offers: value 'csv'",
        "python comind_pg.results.Goal.status no longer offers: value 'completed'",
    }


def test_signals_errors_and_roles_that_are_lost(admin):
    [refuse] = admin.execute("SELECT pg_get_functiondef('comind_private.refuse'::regproc)").fetchone()
    admin.execute(refuse.replace("CM002", "CM009"))
    admin.execute("""
        REVOKE USAGE ON SCHEMA comind FROM comind_app, PUBLIC;
        ALTER FUNCTION comind.recall SET SCHEMA public;
        CREATE FUNCTION comind.recall(tenant text, query text) RETURNS TABLE (signals jsonb)
        LANGUAGE sql AS $$ SELECT signals - 'bm25' FROM public.recall(tenant, query) $$;
    """)
    found = set(problems(admin))
    assert "signal words is gone" not in found
    assert found >= {
        "signal bm25 is gone",
        "error for not found no longer offers: SQLSTATE CM002",
        "role comind_app in schema comind is gone",
    }


def test_extras_variables_and_versions_of_python_that_are_lost(admin, monkeypatch, tmp_path):
    project = (packaging.ROOT / "pyproject.toml").read_text()
    (tmp_path / "pyproject.toml").write_text(project.replace("\nmcp = ", "\nserver2 = ").replace(">=3.11", ">=3.12"))
    (tmp_path / "README.md").write_text("Set COMIND_CACHE, which no code reads.")
    monkeypatch.setattr(packaging, "ROOT", tmp_path)
    assert set(problems(admin)) >= {
        "extra mcp is gone",
        "variable COMIND_CACHE is gone",
        "minor version of Python 3 now refuses values below 12",
    }


def test_what_is_only_added_breaks_nothing(admin, catalogue_only, monkeypatch):
    def contexts(self, context: str | None = "", *, limit: int = 100) -> list[str]: ...

    assert "limit" not in inspect.signature(Mind.contexts).parameters
    contexts.__module__ = "comind_pg"
    monkeypatch.setattr(Mind, "contexts", contexts)
    admin.execute("""
        ALTER TYPE comind.usage ADD ATTRIBUTE uses integer;
        UPDATE comind_private.ranking_weights SET high = high + 1;
    """)
    assert problems(admin) == []
