"""Training on Vertex AI. Needs the `vertex` extra, except for a dry run and on a replica.

The commands use launch/, which uses spec/, which uses only plan.py.
"""
