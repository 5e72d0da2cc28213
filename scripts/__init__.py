"""What developers run through the Makefile. None of it ships."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
