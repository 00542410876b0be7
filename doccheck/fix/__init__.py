"""Everything that writes into documentation.

`draft` applies fixes in memory, checks that they do no harm, and saves a file. That
is all that `format`, `lint --fix` and `codemod` need.

What rests on a run goes through `loop`, which keeps an edit only if it holds here and for another
reader. Its proposers are in `update`, `migrate`, `migrate_code` and `skips`.
"""
