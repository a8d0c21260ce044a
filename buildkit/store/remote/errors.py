"""A remote service's errors. Each text follows the service's name, and quotes no reply."""


class Unavailable(Exception):
    """The service cannot serve at all."""


class Fault(Exception):
    """One request went wrong, and others may not. `missing`: the service lacks what was named."""

    def __init__(self, text: str, missing: bool = False) -> None:
        super().__init__(text)
        self.missing = missing
