"""The logic of the commands that use builds: run, watch, check, why, diff and the rest."""
