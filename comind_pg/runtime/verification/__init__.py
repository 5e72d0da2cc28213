"""The verifier: five checks and the proof, all made by code. Its rules of wording are English."""

from comind_pg.runtime.verification.checks import verify, worth_revising
from comind_pg.runtime.verification.conclusion import Ending, conclude

__all__ = ["Ending", "conclude", "verify", "worth_revising"]
