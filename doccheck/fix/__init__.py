"""Applies fixes: the one loop, the check that they do no harm, and the rewrites that rest on a run."""
