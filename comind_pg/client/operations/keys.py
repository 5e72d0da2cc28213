"""The keys of the HTTP API. A key is "cmk_", 160 random bits in hexadecimal, and its tenant's name in base 32."""

import base64
import hashlib
import re
import secrets

from comind_pg.client.session import Services, Session, tenant_name
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import Call, Query
from comind_pg.types.keys import ApiKey, NewApiKey
from comind_pg.types.values import Id, Name, Text, Texts

_KEY = re.compile(r"cmk_[0-9a-f]{40}(?P<tenant>[a-z2-7]{2,820})")


def _new_secret(tenant: str) -> str:
    return f"cmk_{secrets.token_hex(20)}{base64.b32encode(tenant.encode()).decode().rstrip('=').lower()}"


def _tenant_of(secret: str) -> str | None:
    if not (parts := _KEY.fullmatch(secret)):
        return None
    spelled = parts["tenant"]
    try:
        return tenant_name(base64.b32decode(spelled + "=" * (-len(spelled) % 8), casefold=True).decode())
    except ValueError:
        return None


def _digest(secret: str) -> str:
    # A key is random, so a slow or a salted hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(
    session: Session,
    *,
    context: Name | None = None,
    read_only: bool = False,
    grants: Texts = (),
    name: Text | None = None,
) -> Plan[NewApiKey]:
    """Make a key for the HTTP API. Only its digest is stored, so hand its `secret` on now.

    Args:
        context: Confine the key to this context, as `within` confines a mind. Erasing the context revokes it. By
            default the key reaches the whole tenant.
        read_only: Let it read, and change nothing.
        grants: What a context's key may change beside memories: any of "goals", "identity" and "approvals".
        name: A label for `list_keys`, of up to 256 bytes.

    Example:
        key = mind.create_key(context="users/ann", name="Ann's phone")
        assert db.authenticate(key.secret).context == "users/ann"
        mind.revoke_key(key.id)
        assert db.authenticate(key.secret) is None
    """
    secret = _new_secret(session.tenant)
    [row] = yield from session.write(
        "create_key", digest=_digest(secret), context=context, read_only=read_only, grants=grants or None, name=name
    )
    return NewApiKey(**row, secret=secret)


def list_keys(session: Session, *, context: Name = "") -> Plan[list[ApiKey]]:
    """List the tenant's keys, oldest first.

    Args:
        context: Keep only the keys of this context and those below it. The default is the root, which keeps all.
    """
    return (yield from session.all(ApiKey, "list_keys", context=context))


def revoke_key(session: Session, id: Id) -> Plan[ApiKey]:
    """Delete a key. Every server refuses it from its next request on.

    Args:
        id: The key's id, from `list_keys`.

    Raises:
        NotFoundError: The tenant has no key with that id.
    """
    return (yield from session.write_one(ApiKey, "revoke_key", id=id))


def authenticate(services: Services, secret: Text) -> Plan[ApiKey | None]:
    """Find what a key of the HTTP API may do, or return None if it is unknown or has been revoked.

    Args:
        secret: The key, as a client sent it.
    """
    if (tenant := _tenant_of(secret)) is None:
        return None
    try:
        rows = yield from Query([Call("find_key", {"tenant": tenant, "digest": _digest(secret)})])
    except InvalidInputError:  # It spells a name that no tenant can have.
        return None
    return ApiKey.model_validate(rows[0]) if rows else None
