"""What ``accelerate`` puts in the place of other libraries' modules: a file for each kind."""
