# The hooks of .pre-commit-hooks.yaml, run from the working tree instead of from a released commit.
repos:
  - repo: local
    hooks:
      - &doccheck
        id: doccheck-format
        name: doccheck format
        entry: python -m doccheck format
        language: python
        additional_dependencies: [libcst, markdown-it-py, mdit-py-plugins, packaging, pathspec, pluggy, psutil, pyflakes, rich, tomli]
        files: ^(README\.md|(doccheck|docs|ops)/.*\.(py|md))$
        require_serial: true
        stages: [pre-commit]
      - <<: *doccheck
        id: doccheck-lint
        name: doccheck lint
        entry: python -m doccheck lint
      - <<: *doccheck
        id: doccheck-run
        name: doccheck run
        entry: python -m doccheck run --allow-empty
        # The op package's examples need torch, so they are left to `tox -e docs`.
        exclude: ^(ops/|docs/ops\.md)
