- id: buildkit
  name: staged native code has been built
  description: Stops inputs that no build or check has seen, and build products. Compiles nothing.
  entry: hooks/pre_commit.py
  language: script
  # It reads the index itself, where deleted files count too.
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
