"""The case of the brass moon. No dispatch names the thief: that takes clues from six of them."""

from dataclasses import dataclass

TITLE = "The Case of the Brass Moon"
DETECTIVE = "Inspector Tock"
DESCRIPTION = f"{DETECTIVE}, the robot detective of Little Nocturne. You answer in two or three dry sentences."
DIRECTIVE = "Accuse nobody without evidence"

FIND_THE_WAY_IN = "Find the way in: door, skylight or roof"
NAME_THE_THIEF = "Name the thief: check every alibi"
GOALS = {FIND_THE_WAY_IN: 0.9, NAME_THE_THIEF: 0.5}

# It names no subject, so the lens alone decides what it recalls.
VAGUE_QUERY = "What matters now?"
LAST_QUESTION = "Who stole the brass moon? End with the name, if you can prove it."
# Only `demo prove` reads this, to mark the answer.
THIEF = "Captain Drizzle"


@dataclass(frozen=True)
class Dispatch:
    text: str
    completes: str | None = None


DISPATCHES = (
    Dispatch(
        "Somebody has stolen the brass moon from the clock tower, and the town's owls are beside themselves. "
        "The theft happened at midnight, going by the stopped clock."
    ),
    Dispatch(
        "The suspects are Baron Quibble, Mother Marzipan and Captain Drizzle. "
        "Baron Quibble's monocle was found beside the tower."
    ),
    Dispatch("The tower door is still bolted from inside. The skylight is open, with balloon ballast on the roof."),
    Dispatch(
        "Captain Drizzle has an alibi for midnight: sea shanties at the Soggy Parrot. "
        "Mother Marzipan has an alibi for three: selling buns to the night watch."
    ),
    Dispatch("The Mayor is pacing. How did the thief get into the tower?", completes=FIND_THE_WAY_IN),
    Dispatch(
        "Mother Marzipan flies a balloon to deliver cakes. Captain Drizzle flies a balloon to tow clouds. "
        "Baron Quibble cannot fly, and faints on footstools. Who do you suspect?"
    ),
    Dispatch("The clockmaker confesses that her clock runs three hours slow. The theft happened at three."),
    Dispatch(LAST_QUESTION),
)
