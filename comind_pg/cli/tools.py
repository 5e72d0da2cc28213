"""`comind-pg tools`: procedural memory."""

from datetime import UTC, datetime

from rich.text import Text

from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import excerpt, fields, out, status
from comind_pg.results import Capability, ToolVersion


class _KnownTool(ToolVersion):
    capabilities: list[Capability]


def tools(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show the latest version of each tool, and how far its operations have proved themselves."""
    with open_mind(tenant) as mind:
        versions, capabilities = mind.tools(), mind.capabilities()
    latest = {version.name: version for version in versions}
    known = [
        _KnownTool(**dict(version), capabilities=[each for each in capabilities if each.tool == name])
        for name, version in latest.items()
    ]
    if as_json:
        print_json(known)
        return
    if not known:
        out.print("No turn of this tenant has been given a tool.")
    for tool in known:
        out.print(Text.assemble(excerpt(tool.name, "bold"), (f"  {tool.effect} · v{tool.version}", "dim")))
        rows = [(status("stable" if c.is_stable else "provisional"), _record(c, tool)) for c in tool.capabilities]
        out.print(fields([(Text(f"{'about':<11}", "dim"), tool.description), *rows], indent=2))


def _record(capability: Capability, tool: ToolVersion) -> str:
    notes = [f"{capability.successes} verified in a row", capability.tier]
    # A host may have gone back to an earlier definition.
    if capability.version != tool.version:
        notes.append(f"as v{capability.version}")
    if capability.resting_until and capability.resting_until > datetime.now(UTC):
        notes.append(f"resting until {capability.resting_until:%H:%M:%S} UTC")
    return f"{capability.operation}: {', '.join(notes)}"
