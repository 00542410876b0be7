"""The language server. Importing a module of this package needs pygls, from the extra `server`."""
