"""One file for each check. Its `check(judge)` yields findings and changes nothing."""
