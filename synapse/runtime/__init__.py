"""The wiring of a run: options in, a result out.

Read `run.py` first, then `prepare.py`, `agents.py` and `build.py`.
"""
