"""One query, recalled in two ways."""

from dataclasses import dataclass

from comind_pg import Hit, InvalidInputError, Mind
from comind_pg.inspector.pages.common import Given, Values, end_of_day, suggested_contexts


@dataclass(frozen=True)
class Side:
    name: str
    profile: str
    as_of: str
    hits: list[Hit]

    def rank_of(self, id: str) -> int | None:
        return next((rank for rank, hit in enumerate(self.hits, 1) if hit.id == id), None)


def playground(mind: Mind, given: Given) -> Values:
    query = given.get("query", "").strip()
    sides = []
    problem = None
    scope: Values = {"context": given.get("context", ""), "descendants": "own" not in given}
    for name, usual in (("left", "default"), ("right", "vector_only")):
        profile = given.get(f"{name}_profile", usual)
        day = given.get(f"{name}_date", "")
        hits: list[Hit] = []
        try:
            if query and not problem:
                hits = mind.recall(query, profile=profile, as_of=end_of_day(day), **scope)
        except InvalidInputError as error:
            problem = str(error)
        sides.append(Side(name=name, profile=profile, as_of=day, hits=hits))
    choices = {"profiles": mind.profiles(), "contexts": suggested_contexts(mind)}
    return {"query": query, "sides": sides, "problem": problem, **choices}
