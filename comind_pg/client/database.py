"""The database of a client: one of the user's, or the embedded one, which is started and migrated as needed."""

from comind_pg.errors import SchemaError
from comind_pg.settings import Settings
from comind_pg.store.connecting import check_schema
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.migrations.running import migrate
from comind_pg.store.urls import libpq_url


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.database_url is None:
            self._server: EmbeddedServer | None = EmbeddedServer(settings.home)
            self.url = self._server.url
        else:
            self._server = None
            self.url = libpq_url(settings.database_url)

    def wake(self) -> str:
        return self._server.start() if self._server else self.url

    def reach(self) -> None:
        try:
            check_schema(self.wake(), self._settings)
        except SchemaError:
            if not self._server:
                raise
            migrate(self.url)
            check_schema(self.url, self._settings)
