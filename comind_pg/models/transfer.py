"""A tenant in a file."""

from comind_pg.models.values import Result, UtcTime

EXPORT_FORMAT = "comind-pg tenant"


class Export(Result):
    """What a file holds: the `rows` of each table, from a database at that `revision`."""

    tenant: str
    revision: str
    exported_at: UtcTime
    rows: dict[str, int]
    sha256: str
