"""The work that is timed.

A contender is a generator. It sets itself up, then works for ever, yielding the amount done after
each step: a batch, or a whole job. It runs in a process of its own, so a module here may import
only the libraries that its contenders need.
"""
