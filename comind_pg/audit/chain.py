"""How an entry is sealed, and what can be wrong with one."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from comind_pg.audit.keys import Key

# A row of comind.audit_entry.
Entry = Mapping[str, Any]


def _instant(spelled: str | None) -> str | None:
    """The same in every session's time zone. What is no time at all is left to fail the seal."""
    try:
        return datetime.fromisoformat(spelled or "").astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        return spelled


def mac_of(key: Key, tenant: str, position: int, previous_mac: str, entry: Entry) -> str:
    """This message is a stored format: changing it breaks every chain."""
    event = [entry["id"], _instant(entry["at"]), entry["actor"], entry["action"], entry["subject"], entry["commitment"]]
    message = json.dumps([tenant, position, previous_mac, *event], separators=(",", ":"))
    return hmac.new(key.secret, message.encode(), hashlib.sha256).hexdigest()


def payload_problem(entry: Entry) -> str | None:
    if entry["payload"] is None:
        is_by_right = entry["commitment"] is None or entry["erased"]
        return None if is_by_right else "had its payload removed, and not by an erasure"
    committed = hashlib.sha256(f"{entry['salt']}{entry['payload']}".encode()).hexdigest()
    return None if committed == entry["commitment"] else "had its payload edited"


def entry_problem(key: Key | None, tenant: str, position: int, previous_mac: str, entry: Entry) -> str | None:
    """What is wrong with the entry that stands where `position` should."""
    if entry["position"] != position or entry["action"] is None:
        return "was removed"
    if key is None:
        return f"is sealed with the key {entry['key_id']}, which this process does not hold"
    if not hmac.compare_digest(mac_of(key, tenant, position, previous_mac, entry), entry["mac"]):
        return "was edited or reordered"
    return payload_problem(entry)
