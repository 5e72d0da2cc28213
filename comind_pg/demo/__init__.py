"""An invented conversation between two friends, and questions that show each side of recall."""

from pathlib import Path

CONVERSATION = Path(__file__).with_name("conversation.jsonl")
NOW = "2025-10-12"
QUESTIONS = {
    "What food is Ines allergic to?": "By meaning: nobody ever says 'allergic'.",
    "ERR_4417": "By words; the fix follows as its neighbour in the thread.",
    "Who lives in tromso?": "Accents and letter case do not matter.",
    "What lessons did Marek begin in May 2025?": "The query names a speaker and a date.",
}
