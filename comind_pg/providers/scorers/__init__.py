"""Models that score a pair of texts, such as the reranker."""
