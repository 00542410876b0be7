"""The rules, a topic to a module. `doccheck.lint.registry` lists them."""
