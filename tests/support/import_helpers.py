"""Write files to import, and read back what was stored."""

import json

from comind_pg.importing import import_file


def write(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def stored(mind):
    """The tenant's memories, oldest first."""
    return mind.list_memories(descendants=True, limit=100).items


def contents(mind):
    return [memory.content for memory in stored(mind)]


def imported(mind, path, data, **options):
    import_file(mind, write(path, data), **options)
    return stored(mind)


def counts(report):
    return report.created, report.updated, report.unchanged
