"""The three ways to grade a response: by rubric, against a rival, and by its letter."""
