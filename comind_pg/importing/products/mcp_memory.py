"""The knowledge graph of MCP's reference memory server: its file, or what its `read_graph` returns."""

from collections.abc import Iterator

from pydantic import Field

from comind_pg.importing.products.reader import Reader, Shape, converted, first_rows, is_plain_row
from comind_pg.importing.records import FileRecord, Record
from comind_pg.importing.text_file import TextFile

_WRAPPERS = ("entities", "relations")


class _Entity(Shape):
    name: str
    kind: str = Field(alias="entityType")
    observations: list[str] = Field(default_factory=list)


class _Relation(Shape):
    subject: str = Field(alias="from")
    kind: str = Field(alias="relationType")
    to: str


def _recognises(file: TextFile) -> bool:
    return any(
        ({"name", "entityType", "observations"} <= row.keys() or {"from", "to", "relationType"} <= row.keys())
        and not is_plain_row(row)
        for row in first_rows(file, *_WRAPPERS)
    )


def _statements(record: FileRecord) -> Iterator[Record]:
    """An observation leaves out whom it is about, so each text starts with the name."""
    if "relationType" in record.fields:
        relation = _Relation.model_validate(record.fields)
        texts = [f"{relation.subject} {relation.kind.replace('_', ' ')} {relation.to}"]
        metadata = {"from": relation.subject, "relation": relation.kind, "to": relation.to}
    else:
        entity = _Entity.model_validate(record.fields)
        texts = [f"{entity.name}: {observation}" for observation in entity.observations or [entity.kind]]
        metadata = {"entity": entity.name, "entity_type": entity.kind}
    for text in texts:
        yield FileRecord(line=record.line, fields={"content": text, "metadata": metadata})


READER = Reader(recognises=_recognises, read=lambda file: converted(file.read_json(_WRAPPERS), _statements))
