"""Makes seeded edits to a project, and can write the same sources anywhere else."""

import os
import re

from tests.buildkit.oracle import projects

_MARK = re.compile(r"@(\d)@")
_BROKEN = "#error broken\n"
# Files that come and go.
_OPTIONAL = {
    "src/three.c": projects.UNIT % {"name": "three", "header": "x.h"},
    "src/optional.h": "#define OPTIONAL @7@\n",
    "first/x.h": "#define HEADER @8@\n",
    "first/y.h": "#define HEADER @9@\n",
    "data/b.txt": "@5@\n",
    "../tools/earlier/generate": projects.GENERATOR.replace("@1@", "@6@"),
}


class Editor:
    """Each edit returns what it did."""

    def __init__(self, root, files, random):
        self.root, self.random = root, random
        self.files = {**projects.COMMON, **files, "README.md": "@1@\n"}
        self.links = {name: targets[0] for name, targets in projects.LINKS.items()}
        self.variable = 1
        self._earlier = []
        self.write_all(root)

    @property
    def state(self):
        return repr((sorted(self.files.items()), self.links, self.variable))

    @property
    def variables(self):
        return {"EXTRA_CFLAGS": f"-DVARIABLE={self.variable}"}

    def write_all(self, root):
        for name in self.files:
            self._write(root / name, self.files[name])
        for name, target in self.links.items():
            (root / name).symlink_to(target)

    @staticmethod
    def _write(path, text):
        os.makedirs(os.path.normpath(path.parent), exist_ok=True)
        with open(os.path.normpath(path), "w") as file:
            file.write(_MARK.sub(r"\1", text))
            os.chmod(file.fileno(), 0o755 if text.startswith("#!") else 0o644)

    def _put(self, name, text):
        """With today's date, the one that it had, or a very old one; in place or as a new file."""
        path = self.root / name
        self._earlier.append((name, self.files.get(name)))
        dates = [None, 10**18, *([path.stat().st_mtime_ns] if path.exists() else [])]
        if text is None or self.random.random() < 0.3:
            path.unlink(missing_ok=True)
        if text is None:
            self.files.pop(name, None)
            return f"remove {name}"
        self.files[name] = text
        self._write(path, text)
        if date := self.random.choice(dates):
            os.utime(path, ns=(date, date))
        return f"write {name}" + " with an old date" * bool(date)

    def _change(self, name):
        text = self.files[name]
        mark = self.random.choice(list(_MARK.finditer(text)))
        digit = self.random.choice([each for each in "123456789" if each != mark[1]])
        return self._put(name, text[: mark.start(1)] + digit + text[mark.end(1) :])

    def change_a_digit(self):
        marked = (name for name, text in self.files.items() if _MARK.search(text))
        return self._change(self.random.choice(sorted(set(marked) - {"README.md"})))

    def add_or_remove(self):
        name = self.random.choice(sorted(_OPTIONAL))
        return self._put(name, None if name in self.files else _OPTIONAL[name])

    def move_a_link(self):
        name = self.random.choice(sorted(self.links))
        (self.links[name],) = set(projects.LINKS[name]) - {self.links[name]}
        (self.root / name).unlink()
        (self.root / name).symlink_to(self.links[name])
        return f"point {name} at {self.links[name]}"

    def set_a_variable(self):
        self.variable = self.variable % 3 + 1
        return f"set {self.variables}"

    def undo(self):
        return self._put(*self._earlier.pop()) if self._earlier else self.change_a_digit()

    def break_a_header(self):
        return self._put("src/optional.h", _BROKEN)

    def edit_what_is_unread(self):
        """The README, another program's source, or a header that no link leads to."""
        spare = {*projects.LINKS["picked.h"]} - {self.links["picked.h"]}
        names = sorted({"README.md", "other.c", *spare} & self.files.keys())
        if self.random.random() < 0.25:
            return self._put("NOTES.md", None if "NOTES.md" in self.files else "notes\n")
        return self._change(self.random.choice(names))

    def edit_anything(self):
        if self.files.get("src/optional.h") == _BROKEN:
            return self._put("src/optional.h", None)
        edits = {self.change_a_digit: 10, self.add_or_remove: 5, self.move_a_link: 2}
        edits |= {self.set_a_variable: 1, self.undo: 2, self.break_a_header: 1}
        return self.random.choices(list(edits), list(edits.values()))[0]()
