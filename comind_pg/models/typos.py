"""Telling a slip of the keys from another name."""

import re


def is_typo(given: str, meant: str) -> bool:
    """They differ in case or separators, or by one slip. `get_x` is not `set_x`, and `step1` is not `step2`."""
    if given == meant or re.findall(r"\d+", given) != re.findall(r"\d+", meant):
        return False
    given, meant = (re.sub(r"[\s_-]", "", name.casefold()) for name in (given, meant))
    same = 0
    while same < len(given) and given[same] == meant[same : same + 1]:
        same += 1
    given, meant = given[same:], meant[same:]
    is_swap = given[:2] == meant[:2][::-1] and given[2:] == meant[2:]
    return is_swap or (same > 0 and (given[1:] in (meant, meant[1:]) or given == meant[1:]))
