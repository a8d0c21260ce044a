"""A stamp or a record against the tree: the one answer that every command shares."""
