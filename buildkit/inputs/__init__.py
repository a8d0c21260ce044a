"""Everything that decides a step's output: how it is observed, named and digested."""
