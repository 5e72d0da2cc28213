"""The formats that can be imported, and which of them a file is in."""

import re
from collections.abc import Iterator
from typing import Literal, cast

from comind_pg.errors import InvalidInputError
from comind_pg.importing.products import (
    chatgpt,
    claude,
    claude_code,
    discord,
    langchain,
    mcp_memory,
    mem0,
    note,
    slack,
    telegram,
    vtt,
    whatsapp,
)
from comind_pg.importing.products.reader import Reader
from comind_pg.importing.records import Record, UnknownFormatError
from comind_pg.importing.text_file import PlainFormat, TextFile
from comind_pg.types.transfer import EXPORT_FORMAT

Format = Literal[
    "jsonl",
    "json",
    "csv",
    "tsv",
    "markdown",
    "text",
    "chatgpt",
    "claude",
    "claude-code",
    "mem0",
    "mcp-memory",
    "langchain",
    "slack",
    "telegram",
    "discord",
    "whatsapp",
    "vtt",
    "note",
]
"""The kinds of file that can be imported."""

READERS: dict[Format, Reader] = {
    "chatgpt": chatgpt.READER,
    "claude": claude.READER,
    "claude-code": claude_code.READER,
    "mem0": mem0.READER,
    "mcp-memory": mcp_memory.READER,
    "langchain": langchain.READER,
    "slack": slack.READER,
    "telegram": telegram.READER,
    "discord": discord.READER,
    "whatsapp": whatsapp.READER,
    "vtt": vtt.READER,
    "note": note.READER,
}
FORMATS_READ = (
    "Import reads JSON, JSON Lines, CSV, TSV, text, Markdown and WebVTT, and the exports of ChatGPT, Claude, "
    "Claude Code, mem0, the MCP memory server, LangChain, Slack, Telegram, Discord and WhatsApp, "
    "also from folders, ZIPs and .gz files."
)
_EXPORT_OPENING = f'{{"format": "{EXPORT_FORMAT}", "version": '
_HTML = re.compile(r"\s*<(!doctype )?html\b", re.IGNORECASE)


def refuse_tenant_export(file: TextFile) -> None:
    if file.head.startswith(_EXPORT_OPENING):
        raise InvalidInputError(
            "the file is a whole tenant's export. Load it with `comind-pg tenant import`, or `mind.import_tenant`."
        )


def recognise(file: TextFile) -> Format:
    if file.extension not in (".txt", ".md", ".markdown") and _HTML.match(file.head):
        raise UnknownFormatError("the file is an HTML page. If it is an export, ask for JSON instead.")
    return next((format for format, reader in READERS.items() if reader.recognises(file)), file.plain_format)


def read_records(file: TextFile, format: Format) -> Iterator[Record]:
    if reader := READERS.get(format):
        return reader.read(file)
    return file.read(cast(PlainFormat, format))
