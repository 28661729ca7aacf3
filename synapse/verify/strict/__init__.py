"""`--strict`: checks that run in clean copies, and the doubts that keep a pass from counting.

`verdict.py` has the rules, and is the file to read first.
"""
