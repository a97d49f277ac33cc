"""Results for people.

Each kind of result has a module that words it as tables and statements (`parts`). `terminal` and
`html` draw those.
"""
