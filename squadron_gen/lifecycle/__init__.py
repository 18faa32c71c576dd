"""Work on a repository: project documents, reviews, gates, commits and summaries.

Nothing here calls a model or keeps state. An action that needs a model comes in two
halves: `prepare_*` returns the prompt, and `finish_*` takes the reply.
"""
