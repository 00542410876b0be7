# The hooks are serial, because doccheck uses all cores itself. Without `stages`, pre-commit would
# also run them for the commit message and after a checkout. Files that end in .in are templates,
# and lists of requirements are no documentation.
- id: doccheck-lint
  name: doccheck lint
  description: Finds mistakes in examples without running them.
  entry: doccheck lint
  language: python
  files: &files '(?i)\.(py|pyi|pyw|pyx|pxd|pxi|c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inl|cu|cuh|hip|md|markdown|mdown|mkd|mdx|myst|qmd|rmd|rst|rest|doctest|adoc|asciidoc|org|tex|txt|text|ipynb)$'
  exclude: &exclude '(requirements|constraints).*\.txt$'
  require_serial: true
  stages: &stages [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: "3.2.0"
- id: doccheck-format
  name: doccheck format
  description: Rewrites examples in the canonical style.
  entry: doccheck format
  language: python
  files: *files
  exclude: *exclude
  require_serial: true
  stages: *stages
  minimum_pre_commit_version: "3.2.0"
- id: doccheck-run
  name: doccheck run
  description: Runs examples in the project's interpreter, which is --python, the python setting, or .venv.
  entry: doccheck run --use-venv --allow-empty
  language: python
  files: *files
  exclude: *exclude
  require_serial: true
  stages: *stages
  minimum_pre_commit_version: "3.2.0"
# A change can break the examples of any file, so this one takes the whole project.
- id: doccheck-changed
  name: doccheck run --changed
  description: Runs the examples of the whole project that a change can have reached, and reuses the other passes.
  entry: doccheck run --changed --use-venv --allow-empty
  language: python
  always_run: true
  pass_filenames: false
  stages: *stages
  minimum_pre_commit_version: "3.2.0"
