"""Work on a response's text: its reasoning, sentences, units and patterns."""
