"""Rules about English wording, and nothing else."""
