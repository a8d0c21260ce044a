"""`prover serve` and its client. Only they import this, and it needs the extra `[serve]`."""

from prover._errors import require_extra

require_extra("serve", "grpc", "google.protobuf")
