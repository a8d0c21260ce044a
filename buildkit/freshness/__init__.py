"""The judge: compares what a build was seen to read with the files as they are now."""
