"""A client for Bazel's Remote Execution API, version 2: its messages, blobs and action cache."""
