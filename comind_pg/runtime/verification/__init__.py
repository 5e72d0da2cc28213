"""The verifier: five checks and the proof. Receipts and criteria decide, and English rules of wording only doubt."""

from comind_pg.runtime.verification.checks import has_evidence, verify, worth_revising
from comind_pg.runtime.verification.conclusion import conclude

__all__ = ["conclude", "has_evidence", "verify", "worth_revising"]
