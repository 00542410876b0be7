"""`--changed` and `--watch`: the record of passes, and whether what they depended on has changed.

A worker notes what its example uses (`worker/observing.py`). `inputs` looks up the state of each
such thing, `record` keeps those states with the pass, and the runner asks it before a run.
"""
