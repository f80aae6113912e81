"""The team's back end: run files, notes and holds in a bucket, and their index in PostgreSQL.

The bucket is the truth about runs. Tokens, the access log and results are in the database alone.
"""
