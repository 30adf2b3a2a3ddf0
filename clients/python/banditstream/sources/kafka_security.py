"""TLS and SASL settings for Kafka."""

import os
import ssl
from dataclasses import dataclass, field
from typing import Any

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class Security:
    protocol: str | None
    mechanism: str | None
    username: str | None
    password: str | None = field(repr=False)
    ca_file: str | os.PathLike[str] | None
    cert_file: str | os.PathLike[str] | None
    key_file: str | os.PathLike[str] | None

    def consumer_options(self) -> dict[str, Any]:
        """Raises ValueError for settings that contradict each other, or would be ignored."""
        has_login = bool(self.username or self.password or self.mechanism)
        has_files = bool(self.ca_file or self.cert_file or self.key_file)
        # A password travels unencrypted only if that is asked for by name.
        implied = "SASL_SSL" if has_login else "SSL" if has_files else "PLAINTEXT"
        protocol = _one_of(PROTOCOLS, self.protocol or implied, "security_protocol")
        options: dict[str, Any] = {"security_protocol": protocol}
        if protocol.startswith("SASL"):
            if not (self.username and self.password):
                raise ValueError(f"{protocol} needs sasl_username and sasl_password")
            options |= {
                "sasl_mechanism": _one_of(MECHANISMS, self.mechanism or "PLAIN", "sasl_mechanism"),
                "sasl_plain_username": self.username,
                "sasl_plain_password": self.password,
            }
        elif self.username or self.password:
            raise ValueError(f"security_protocol {protocol} has no login; use SASL_SSL")
        if protocol.endswith("SSL"):
            options["ssl_context"] = self._tls()
        elif has_files:
            raise ValueError(f"security_protocol {protocol} has no TLS; use SSL or SASL_SSL")
        return options

    def _tls(self) -> ssl.SSLContext:
        for path in (self.ca_file, self.cert_file, self.key_file):
            if path:
                os.stat(path)  # the ssl module's error would not name the file
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file)
        elif self.key_file:
            raise ValueError("ssl_key_file needs ssl_cert_file")
        return context


def _one_of(allowed: tuple[str, ...], value: str, setting: str) -> str:
    if value.upper() not in allowed:
        raise ValueError(f"{setting} is {value!r}; use one of {', '.join(allowed)}")
    return value.upper()
