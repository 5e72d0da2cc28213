"""The audit keys that this process holds."""

import hashlib
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from comind_pg.errors import ConfigurationError
from comind_pg.settings import Settings

log = logging.getLogger("comind_pg")

_KEY_BYTES = 128
_FIRST_FILE = "audit.key"
_PUBLIC_SECRET = b"comind-pg: anybody can forge a chain that is sealed with this"

KEY_FILE_RISK = (
    "If that folder does not last, as in a container, the database outlives its key, and the audit log can be neither "
    "sealed nor verified"
)
KEY_FILE_FIX = (
    "set COMIND_AUDIT_HMAC_SECRET in every process. If a key file has sealed already, keep a copy of it, and run "
    "`comind-pg audit rotate` where it is"
)


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return hashlib.sha256(b"comind audit key\0" + self.secret).hexdigest()[:16]


PUBLIC_KEY_ID = Key(_PUBLIC_SECRET).id


def _read(path: Path) -> Key:
    secret = path.read_bytes()
    if len(secret) != _KEY_BYTES:
        raise ConfigurationError(f"the audit key {path} is damaged: it must hold {_KEY_BYTES} bytes")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        log.warning("Other users can read the audit key %s: chmod 600 it.", path)
    return Key(secret)


def _write_once(path: Path, key: Key) -> None:
    """Whole or not at all, and of two racing processes the first wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(key.secret)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


class KeyRing:
    """Keys come from the settings and from the files of the home. The database says which one seals."""

    def __init__(self, settings: Settings, home: Path) -> None:
        self._home = home
        self._allows_public_key = settings.audit_insecure_fallback
        secret = settings.audit_hmac_secret
        spelled = secret.get_secret_value() if secret else os.environ.get("AUDIT_HMAC_SECRET")
        self._configured = Key(os.fsencode(spelled)) if spelled else None
        retired = [Key(os.fsencode(old.get_secret_value())) for old in settings.audit_retired_secrets]
        self._from_settings = {key.id: key for key in [self._configured, *retired] if key}
        self._held = dict(self._from_settings)
        # The embedded database lies in the same home, and so lasts no longer than the file.
        self.may_lose_file = self._configured is None and settings.database_url is not None

    def for_sealing(self, key_id: str) -> Key | None:
        """Whoever has set a secret must not be left thinking that it seals, while a file does."""
        return self._from_settings.get(key_id) if self._configured else self.find(key_id)

    def find(self, key_id: str) -> Key | None:
        if key_id not in self._held:
            # Another process may have rotated since the files were last read.
            try:
                self._held |= {key.id: key for key in map(_read, self._home.glob("audit*.key"))}
            except OSError as error:
                raise ConfigurationError(f"an audit key cannot be read: {error}") from error
            if self._allows_public_key and key_id == PUBLIC_KEY_ID:
                self._use_public_key()
        return self._held.get(key_id)

    def first(self) -> Key:
        """The key for a database that has none yet."""
        if self._configured:
            return self._configured
        path = self._home / _FIRST_FILE
        try:
            if not path.exists():
                self._save(path, Key(secrets.token_bytes(_KEY_BYTES)))
            return _read(path)
        except OSError as error:
            if self._allows_public_key:
                return self._use_public_key()
            raise ConfigurationError(
                f"there is no audit key, and {path} cannot be made ({error.strerror}): set COMIND_AUDIT_HMAC_SECRET"
            ) from error

    def successor(self, current_id: str | None) -> Key:
        """The key to rotate to: the configured secret, or else a new file."""
        if self._configured:
            if self._configured.id == current_id:
                raise ConfigurationError(
                    "put the new secret in COMIND_AUDIT_HMAC_SECRET, and the old in COMIND_AUDIT_RETIRED_SECRETS"
                )
            return self._configured
        key = Key(secrets.token_bytes(_KEY_BYTES))
        try:
            self._save(self._home / f"audit-{key.id}.key", key)
        except OSError as error:
            raise ConfigurationError(f"a new audit key cannot be saved: {error}") from error
        return key

    def _save(self, path: Path, key: Key) -> None:
        _write_once(path, key)
        if self.may_lose_file:
            log.warning("A new audit key was made in %s. %s: %s.", path, KEY_FILE_RISK, KEY_FILE_FIX)

    def _use_public_key(self) -> Key:
        log.critical("The audit log is sealed with a public key, and proves nothing. Set COMIND_AUDIT_HMAC_SECRET.")
        key = Key(_PUBLIC_SECRET)
        self._held[key.id] = key
        return key
