"""How to reach the brokers."""

import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from streams.errors import StreamError


@dataclass(frozen=True)
class Connection:
    bootstrap: str
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None

    def __post_init__(self) -> None:
        protocol = f"--security-protocol is {self.security_protocol}"
        if "SASL" in self.security_protocol:
            if not (self.sasl_username and self.sasl_password):
                raise StreamError(f"{protocol}; give --sasl-username and --sasl-password too")
        elif self.sasl_username or self.sasl_password:
            raise StreamError(f"{protocol}, which ignores the user and password; use SASL_SSL")
        if (self.ssl_ca_file or self.ssl_cert_file) and "SSL" not in self.security_protocol:
            raise StreamError(f"{protocol}, which ignores certificates; use SSL or SASL_SSL")

    @cached_property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for any of aiokafka's clients."""
        context = None
        if "SSL" in self.security_protocol:
            context = ssl.create_default_context(cafile=self.ssl_ca_file)
            if self.ssl_cert_file:
                context.load_cert_chain(self.ssl_cert_file, self.ssl_key_file)
        return {
            "bootstrap_servers": self.bootstrap.split(","),
            "client_id": "banditstream",
            "security_protocol": self.security_protocol,
            "ssl_context": context,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password,
        }
