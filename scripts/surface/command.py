"""The contracts of the commands and their flags, the MCP tools and the inspector's routes."""

import re
from typing import Any, get_type_hints

from comind_pg.inspector.pages import PAGES
from comind_pg.integrations.mcp.tools import TOOLS
from scripts.reference.command import commands, spelled_default
from scripts.surface.contract import Contract, Entries
from scripts.surface.python import accepted, bounds, result_field


def _parameter(parameter: Any) -> Contract:
    offers = [f"default {default}"] if (default := spelled_default(parameter)) else []
    declared = parameter.type_descriptor
    offers += accepted(declared.annotation)
    # A flag that may be repeated may be given once.
    offers += [f"accepts {item[1]}" for offer in offers if (item := re.fullmatch(r"accepts list\[(.+)]", offer))]
    return Contract(offers=offers, low=declared.parameter_info.min, high=declared.parameter_info.max)


def _command(name: str, command: Any) -> Entries:
    whole, position = Contract(), 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            position += 1
            spellings = [f"argument {position}"]
        else:
            spellings = parameter.opts + parameter.secondary_opts
        if parameter.required:
            whole.demands.append(spellings[0])
        yield from ((f"command {name} {spelling}", _parameter(parameter)) for spelling in spellings)
    yield f"command {name}", whole


def _mcp_tool(name: str, tool: Any) -> Entries:
    hints = get_type_hints(tool.run)
    arguments = hints["given"].model_fields
    for argument, field in arguments.items():
        offers = accepted(field.annotation)
        if not field.is_required():
            offers.append(f"default {field.default!r}")
        yield f"mcp {name}({argument})", Contract(offers=offers, **bounds(field))
    if tool.takes_context:
        yield f"mcp {name}(context)", Contract()
    for part, field in hints["return"].model_fields.items():
        yield from result_field(f"mcp {name}.{part}", field.annotation)
    yield f"mcp {name}", Contract(demands=[argument for argument, field in arguments.items() if field.is_required()])


def contracts() -> Entries:
    for name, command in commands():
        yield from _command(name, command)
    for name, tool in TOOLS.items():
        yield from _mcp_tool(name, tool)
    yield from ((f"route {path}", Contract()) for path in PAGES)
