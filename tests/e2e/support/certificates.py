"""A certificate authority that lasts for one test run."""

import ssl
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .events import now
from .processes import HOST


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    #: The key and the certificate in one file, as Kafka wants them.
    bundle: Path


class Authority:
    def __init__(self, folder: Path, name: str = "test-ca") -> None:
        self._folder = folder / name
        self._folder.mkdir(parents=True)
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._folder / "ca.pem"
        self.certificate.write_bytes(self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None)))

    def issue(self, name: str) -> Identity:
        """Valid for a client called `name`, and for a server on loopback."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign(name, key, x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]))
        secret = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        identity = Identity(*(self._folder / f"{name}.{kind}" for kind in ("crt", "key", "pem")))
        identity.certificate.write_bytes(certificate)
        identity.key.write_bytes(secret)
        identity.bundle.write_bytes(secret + certificate)
        return identity

    def server_context(self, verify_clients: bool = False) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.certificate)
        context.load_cert_chain(self.issue("web").bundle)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_mode = ssl.CERT_REQUIRED if verify_clients else ssl.CERT_NONE
        return context

    def _sign(self, name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> bytes:
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now(hours=-1))
            .not_valid_after(now(days=1))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM)
