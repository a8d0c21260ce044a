repos:
  - repo: local
    hooks:
      - id: buildkit
        name: staged native code has been built
        entry: hooks/pre_commit.py
        language: script
        pass_filenames: false
        always_run: true
        stages: [pre-commit]
