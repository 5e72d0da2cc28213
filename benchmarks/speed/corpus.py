"""A seeded corpus of chat in an invented language, questions about it, and an embedder that knows that language.

    stored = list(messages(10_000))
    mind = Comind(url, embedder=CorpusEmbedder()).tenant("large")
    mind.remember_many(stored)
    mind.recall(questions(stored, 100)[0].text, now=NOW)

Words follow Zipf's law, a thread keeps to a few topics, and a text's vector is the sum of its words' vectors, which
lie near their topic's. So vectors are clustered, and agree with the words only in part, as a real model's do.
"""

import random
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import accumulate, product
from typing import Any

import numpy as np

DIMENSIONS = 384
MESSAGES_PER_USER = 6
NOW = datetime(2025, 6, 30, tzinfo=UTC)

_SPAN = timedelta(days=365)
_GENERAL_WORDS = 10_000
_TOPICS = 200
_WORDS_PER_TOPIC = 200
_SHARE_ON_TOPIC = 0.4
_MESSAGES_PER_SPEAKER = 300
_SPEAKERS = 500
_STOP_WORDS = re.findall(r"\w+", "I the and to a you it that of my is for so with in was we have on this but at be")
_ASKING = ("What did {} say about", "When did {} have", "Why was {} at", "How did {} do with", "Where is {} with")
_WORD = re.compile(r"[a-z]+")


@dataclass(frozen=True)
class Question:
    text: str
    # The source id of the message that it asks about.
    about: str


@cache
def _vocabulary() -> list[str]:
    """The general words, commonest first; then each topic's; then the speakers' names."""
    syllables = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
    # No English suffix ends in these, so the stemmer leaves the words apart.
    words = ["".join(parts) for parts in product(syllables, syllables, ("k", "p", "x", "b", "v", "m"))]
    words += ["".join(parts) + "k" for parts in product(syllables, syllables, syllables[:5])]
    random.Random(0).shuffle(words)
    return words[: _GENERAL_WORDS + _TOPICS * _WORDS_PER_TOPIC + _SPEAKERS]


@cache
def _ranks() -> dict[str, int]:
    return {word: rank for rank, word in enumerate(_vocabulary())}


@cache
def _zipf(size: int, head: int = 1) -> list[float]:
    """Cumulative weights. A later `head` is what is left of the law once the stop words have taken its first places."""
    return list(accumulate(1 / (rank + head) for rank in range(size)))


def _draw(generator: random.Random, size: int, head: int = 1) -> int:
    return generator.choices(range(size), cum_weights=_zipf(size, head))[0]


def _text(generator: random.Random, topic: int) -> str:
    vocabulary, words = _vocabulary(), []
    for _ in range(min(max(round(generator.lognormvariate(3.1, 0.55)), 2), 120)):
        if generator.random() < 0.5:
            words.append(_STOP_WORDS[_draw(generator, len(_STOP_WORDS))])
        elif generator.random() < _SHARE_ON_TOPIC:
            words.append(vocabulary[_GENERAL_WORDS + topic * _WORDS_PER_TOPIC + _draw(generator, _WORDS_PER_TOPIC)])
        else:
            words.append(vocabulary[_draw(generator, _GENERAL_WORDS, head=5)])
    sentences = (" ".join(words[start : start + 11]) for start in range(0, len(words), 11))
    return " ".join(sentence[0].upper() + sentence[1:] + generator.choice("...!?") for sentence in sentences)


def messages(count: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Memories for `remember_many`, oldest first, over the year before NOW: threads of two speakers, taking turns."""
    generator = random.Random(seed)
    names = [name.title() for name in _vocabulary()[-_SPEAKERS:][: max(count // _MESSAGES_PER_SPEAKER, 2)]]
    made = 0
    while made < count:
        thread, speakers, topic = f"thread-{seed}-{made}", generator.sample(names, 2), _draw(generator, _TOPICS, 5)
        began = NOW - _SPAN * (1 - made / count)
        for place in range(min(generator.randint(8, 36), count - made)):
            if generator.random() < 0.12:
                topic = _draw(generator, _TOPICS, 5)
            yield {
                "content": _text(generator, topic),
                "speaker": speakers[place % 2],
                "thread": thread,
                "at": began + timedelta(seconds=20 * place),
                "source_id": f"{seed}-{made}",
            }
            made += 1


def messages_of_users(users: int) -> Iterator[dict[str, Any]]:
    """The same messages, with each few in the context of another user."""
    for place, message in enumerate(messages(users * MESSAGES_PER_USER)):
        yield message | {"context": f"users/{place // MESSAGES_PER_USER}"}


def questions(stored: Sequence[dict[str, Any]], count: int, seed: int = 0) -> list[Question]:
    """Each takes a few words of one message, and one that is not in it. Most name its speaker, and some its month."""
    generator, asked = random.Random(seed), []
    while len(asked) < count:
        message = generator.choice(stored)
        words = [word for word in _WORD.findall(message["content"].lower()) if word in _ranks()]
        if len(words) < 4:
            continue
        subject = [
            *generator.sample(words, generator.randint(2, 4)),
            _vocabulary()[_draw(generator, _GENERAL_WORDS, 5)],
        ]
        opening = generator.choice(_ASKING).format(message["speaker"] if generator.random() < 0.8 else "she")
        when = f" in {message['at']:%B %Y}" if generator.random() < 0.15 else ""
        asked.append(Question(f"{opening} the {' '.join(subject)}{when}?", message["source_id"]))
    return asked


@cache
def _word_vectors() -> np.ndarray:
    """One row for each word, scaled by how much it says. The last is the direction that all texts share."""
    generator = np.random.default_rng(0)
    # As in a real model, a few directions carry most of the variance.
    spectrum = (np.arange(DIMENSIONS, dtype=np.float32) + 8) ** -0.5

    def directions(count: int) -> np.ndarray:
        drawn = generator.standard_normal((count, DIMENSIONS), dtype=np.float32) * spectrum
        return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)

    vectors = directions(len(_vocabulary()) + 1)
    vectors[:_GENERAL_WORDS] *= (np.log(np.arange(_GENERAL_WORDS) + 5) / np.log(_GENERAL_WORDS))[:, None]
    vectors[_GENERAL_WORDS : -_SPEAKERS - 1] += 0.7 * directions(_TOPICS).repeat(_WORDS_PER_TOPIC, axis=0)
    return vectors


class CorpusEmbedder:
    """A function of the text alone, so it also serves summaries and questions. It takes microseconds."""

    name = "generated-corpus"

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(text) for text in texts]

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        ranks, vectors, words = _ranks(), _word_vectors(), _WORD.findall(text.lower())
        rows = [ranks[word] for word in words if word in ranks] or [zlib.crc32(text.encode()) % _GENERAL_WORDS]
        said = vectors[rows].sum(axis=0)
        vector = said / np.linalg.norm(said) + 0.45 * vectors[-1]
        return (vector / np.linalg.norm(vector)).tolist()
