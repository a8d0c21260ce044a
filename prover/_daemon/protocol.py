"""What both ends share: the messages of prover.proto, addresses, and errors on the wire.

Classes are made from protoc's descriptor at run time: generated code would tie us to one release
of protobuf.
"""

import ipaddress
import os
import types
from dataclasses import dataclass
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from prover._errors import BY_STATUS, BadInputError, FaultError, ProverError

SERVICE = "prover.v1.Prover"
ERROR_TRAILER = "prover-error-bin"
EXPECT_HEADER = "prover-expect-fingerprint"

with open(os.path.join(os.path.dirname(__file__), "prover.binpb"), "rb") as _file:
    _pool = descriptor_pool.DescriptorPool()
    _pool.Add(descriptor_pb2.FileDescriptorSet.FromString(_file.read()).file[0])
_service = _pool.FindServiceByName(SERVICE)

messages: Any = types.SimpleNamespace(
    **{
        name: message_factory.GetMessageClass(descriptor)
        for name, descriptor in _service.file.message_types_by_name.items()
    }
)
# Each method's request and reply classes. Only Submit streams.
METHODS: dict[str, tuple[Any, Any]] = {
    method.name: (
        getattr(messages, method.input_type.name),
        getattr(messages, method.output_type.name),
    )
    for method in _service.methods
}


def valid_text(text: str) -> str:
    """A file's name need not be UTF-8, and a protobuf string must."""
    return text.encode(errors="backslashreplace").decode()


def error_to_message(error: ProverError) -> Any:
    status = next((code for code, kind in BY_STATUS.items() if isinstance(error, kind)), 5)
    subject, cause, fix = map(valid_text, (error.subject, error.cause, error.fix))
    return messages.Error(status=status, subject=subject, cause=cause, fix=fix)


def error_from_message(message: Any) -> ProverError:
    return BY_STATUS.get(message.status, FaultError)(message.subject, message.cause, message.fix)


def token_from_environment() -> str | None:
    return os.environ.get("PROVER_TOKEN", "").strip() or None


@dataclass(frozen=True)
class Address:
    """A Unix socket's path, or a host and port."""

    path: str = ""
    host: str = ""
    port: int = 0

    @staticmethod
    def parse(text: str) -> "Address":
        if text.startswith("unix:") or ":" not in text or text.startswith(("/", ".")):
            return Address(path=os.path.abspath(text.removeprefix("unix://").removeprefix("unix:")))
        host, _, port = text.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise BadInputError(text, "it is not an address", "give unix:PATH or HOST:PORT")
        return Address(host=host.strip("[]"), port=int(port))

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host in ("", "localhost")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"unix:{self.path}" if self.path else f"{host}:{self.port}"
