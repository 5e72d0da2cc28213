"""What a message asks for: deeds that need a tool, an answer in words, or nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from comind_pg.runtime.english.deeds import KINDS, Deed, tokens
from comind_pg.runtime.english.prose import own_sentences, phrase
from comind_pg.runtime.english.words import stems

_LEAD = re.compile(
    r"(?:(?:hi|hello|hey|ok|okay|yes|now|so|please|kindly|just|also|and|then|first|next|finally|thanks|quickly"
    r"|afterwards|after that|go ahead|(?:can|could|would|will) you(?: mind)?|try to|make sure (?:to|you)|be sure to"
    r"|(?:i|we) (?:need|want|would like) you to|you (?:must|should|need to)|your (?:task|job) is to|task"
    r"|use (?:the )?\w+(?: tool)? to|(?:when|once) (?:you are )?(?:done|finished))\b\W+){0,6}",
    re.IGNORECASE,
)
_JOINT = re.compile(r"[,;] (?:and |but )?(?:then )?| (?:and then|and|then) ", re.IGNORECASE)
# What follows is the content of the order, and holds no further order.
_CONTENT = re.compile(
    r": |(?<!^)\b(?:that (?!to\b|in\b|file\b)|(?:which|saying|asking|telling|how|whether|why|because|so that|about)\b"
    rf"|to (?:{'|'.join(KINDS)}|say|ask|tell|parse|print)\b(?![.@]\w))",
    re.IGNORECASE,
)
_COMPOSING = frozenset(
    tokens(
        "write draft compose rewrite rephrase reword translate proofread correct edit continue imagine pretend invent"
        " make create generate role roleplay act recite"
    )
)
TELLING = _COMPOSING | frozenset(
    tokens(
        "tell give explain describe summarise summarize compare list name suggest recommend plan outline calculate"
        " compute count convert solve define show help analyse analyze review find read work figure answer"
    )
)
_STANDING = phrase(
    r"^(?:always|never|do not|remember|note|keep|forget|call me|be|stop \w+ing|use|bear|assume|ignore|remind me to)"
    r"|from now on|in (?:the )?future|going forward|next time|whenever|every time|(?:your|to|in) memory|memories"
    r"|(?:make|take) a (?:mental )?note|for later"
)
_CONDITION = phrase(r"if(?! you (?:can|could|would))|unless|otherwise|or else|in case")
_REMARK = phrase(
    r"^\w+ (?:(?!wh|the\b|it\b|me\b|all\b)\w+ )?"
    r"(?:is|are|was|were|has|have|went|failed|got|(?:close|open|start|end|begin|meet|work|take|seem|look)s|\w+ed\W*$)"
)
_UNKNOWN_ORDER = phrase(r"^\w+(?<!ing)(?<!ed)(?<![^s]s) (?:the|a|an|my|our|all|every|off|on|up|down|out|it|them)")
_OPEN_QUESTION = phrase(r"^(?:what|who|whom|whose|which|where|when|why|how)")
_QUESTION = phrase(
    r"^(?:(?:what|who|which|where|when|why|how)(?: \w+)? )?(?:is|are|was|were|do(?! not| it)|does|did|has|have) "
    r"(?:i|you|we|it|my|the|there)"
)


@dataclass(frozen=True)
class Asked:
    # Those that hold whatever happens, and not those under an "if".
    orders: list[Deed]
    is_question: bool
    wants_words: bool
    # The reply is a text in another voice, such as a letter or a translation.
    is_composition: bool


def _orders(sentence: str) -> Iterator[Deed]:
    """Each order's words run on to the next order: "a.txt and b.txt" is one object."""
    sentence = re.sub(r"^(?:in|if|from|for|using|with) [^,]{1,80}, (.*)", r"\1", sentence, flags=re.IGNORECASE)
    found: list[tuple[str, str]] = []
    for part in _JOINT.split(_CONTENT.split(_without_lead(sentence))[0]):
        part = _without_lead(part)
        verb, _, rest = part.partition(" ")
        verb = verb.lower().strip(".!?")
        is_known = verb in KINDS or verb in TELLING
        if (is_known or (_UNKNOWN_ORDER.match(part) and stems(verb))) and not _REMARK.match(part):
            found.append((verb, rest))
        elif not found:
            return
        elif re.match(r"do not|never|not\b|leave|keep", part, re.IGNORECASE):
            break
        else:
            found[-1] = (found[-1][0], f"{found[-1][1]} and {part}")
    yield from (Deed(verb, rest.rstrip(".!? ")) for verb, rest in found)


def _without_lead(sentence: str) -> str:
    lead = _LEAD.match(sentence)
    return sentence[lead.end() :] if lead else sentence


def _before_the_material(message: str) -> str:
    """A text that is handed over to be worked on gives no orders."""
    head = re.split(r":\s", message, maxsplit=1)[0]
    is_handed_over = re.search(r"\b(?:this|these|following|below|translate|says?|wrote|said)\b", head[-200:], re.I)
    return head if is_handed_over and not re.search(r"\b(?:do|steps?|tasks?)\b", head[-200:], re.I) else message


def read_request(message: str) -> Asked:
    said = [(sentence, _without_lead(sentence)) for sentence in own_sentences(_before_the_material(message))]
    said = [(sentence, bare) for sentence, bare in said if not _STANDING.search(bare) or _QUESTION.match(bare)]
    ordered = [(order, sentence) for sentence, _ in said for order in _orders(sentence)]
    ordering = {sentence for _, sentence in ordered}
    questions = [bare for s, bare in said if s not in ordering and (s.endswith("?") or _QUESTION.match(bare))]
    verbs = {order.verb for order, _ in ordered}
    return Asked(
        orders=[order for order, sentence in ordered if not _CONDITION.search(sentence)],
        is_question=bool(questions),
        wants_words=bool(verbs & TELLING) or any(map(_OPEN_QUESTION.match, questions)),
        is_composition=bool(verbs & _COMPOSING or _ASKS_FOR_WORDING.search(message[:2000])),
    )


_ASKS_FOR_WORDING = phrase(
    r"(?:a|an|another) (?:\w+ ){0,2}(?:story|poem|joke|example|sentence|template)|past tense|in english"
    r"|(?:do|would|should|can) (?:i|you) (?:say|reply|phrase)|repeat after me|grammar|spelling"
)
