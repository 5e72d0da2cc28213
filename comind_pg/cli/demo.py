"""The demo command."""

from comind_pg.cli.hits import print_hits
from comind_pg.cli.options import Tenant, open_mind
from comind_pg.cli.terminal import out
from comind_pg.demo import CONVERSATION, NOW, QUESTIONS
from comind_pg.importing import import_file


def demo(tenant: Tenant = "comind-demo") -> None:
    """Import a short, invented conversation and recall from it."""
    with open_mind(tenant) as mind:
        import_file(mind, CONVERSATION, source="demo")
        out.print(f"Tenant {tenant!r} holds {mind.status().memories} messages between two invented friends.")
        for question, lesson in QUESTIONS.items():
            out.print(f"\n{question}", style="bold green")
            out.print(lesson, style="dim")
            print_hits(mind.recall(question, limit=3, now=NOW))
    out.print(f"\nAsk your own: comind-pg recall --tenant {tenant} --explain 'Who is Biscuit?'")
