"""Building prompts: their sections, their token budgets, and how stored text is quoted in them."""
