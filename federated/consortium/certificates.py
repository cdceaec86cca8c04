"""P-256 keys and X.509 certificates. Every key, request and certificate is PEM."""

import ipaddress
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from federated.errors import InputError
from federated.settings.consortium import checked_name

Validity = tuple[datetime, datetime]

_AUTHORITY_LIFE = timedelta(days=7305)
_LIFE = timedelta(days=730)
_CLOCK_SKEW = timedelta(hours=1)
_remembered = lru_cache(2048)  # since the desk reads the roster afresh for every call
_HOST = re.compile(r"(?=.{1,253}$)([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?")


def new_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def authority_certificate(name: str, key: bytes) -> bytes:
    private, subject = _private(key), _subject(name, "authority")
    return _pem(
        _draft(subject, private.public_key(), _from_now(_AUTHORITY_LIFE), is_authority=True)
        .issuer_name(subject)
        .sign(private, hashes.SHA256())
    )


def signing_request(name: str, key: bytes) -> bytes:
    """Holds the site's name and public key, and proves that its maker has the private one."""
    draft = x509.CertificateSigningRequestBuilder().subject_name(_subject(name, "site"))
    return _pem(draft.sign(_private(key), hashes.SHA256()))


def site_certificate(
    request: bytes, authority: bytes, authority_key: bytes, valid: Validity | None = None
) -> bytes:
    """`request` is a signing request, or the certificate to renew. Only its name and key are taken.

    The result is good for dialling out only, so no site can pose as the coordinator.
    """
    draft = _draft(_subject(name_of(request), "site"), _key_in(request), valid or _from_now(_LIFE))
    return _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, authority_key)


def invitation_certificate(
    name: str, key: bytes, authority: bytes, authority_key: bytes, life: timedelta
) -> bytes:
    """Its role keeps it from passing for a site's."""
    draft = _draft(_subject(name, "invitation"), _private(key).public_key(), _from_now(life))
    return _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, authority_key)


def coordinator_certificate(
    hosts: Sequence[str], key: bytes, authority: bytes, authority_key: bytes, valid: Validity | None = None
) -> bytes:
    """`hosts` are the names and IP addresses that sites dial. The result is good for listening only."""
    subject = _subject("coordinator", "coordinator")
    draft = _draft(subject, _private(key).public_key(), valid or _from_now(_LIFE))
    names = x509.SubjectAlternativeName(list(dict.fromkeys(map(_host, hosts))))
    return _issue(
        draft.add_extension(names, False), ExtendedKeyUsageOID.SERVER_AUTH, authority, authority_key
    )


@_remembered
def name_of(signed: bytes) -> str:
    """Of a certificate or a signing request."""
    names = _load(signed).subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return checked_name(str(names[0].value) if names else "")


@_remembered
def public_key(item: bytes) -> bytes:
    """Of a private key, a signing request or a certificate."""
    key = _private(item).public_key() if b"PRIVATE KEY-----" in item else _key_in(item)
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def hosts_of(certificate: bytes) -> list[str]:
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    return [str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value]


def is_for_host(certificate: bytes, host: str) -> bool:
    return str(_host(host).value) in hosts_of(certificate)


def validity(certificate: bytes) -> Validity:
    loaded = x509.load_pem_x509_certificate(certificate)
    return loaded.not_valid_before_utc, loaded.not_valid_after_utc


def out_of_date(certificate: bytes) -> str:
    """As in "expired on …", by this machine's clock. Empty while the certificate is valid."""
    (start, end), now = validity(certificate), datetime.now(UTC)
    if now < start:
        return f"is not valid until {start:%Y-%m-%d %H:%M} UTC"
    return f"expired on {end:%Y-%m-%d}" if now > end else ""


@_remembered
def is_issued_by(certificate: bytes, authority: bytes) -> bool:
    try:
        x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(
            x509.load_pem_x509_certificate(authority)
        )
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def sign(statement: bytes, key: bytes) -> str:
    return _private(key).sign(statement, ec.ECDSA(hashes.SHA256())).hex()


def is_signed(statement: bytes, signature: str, certificate: bytes) -> bool:
    try:
        _key_in(certificate).verify(bytes.fromhex(signature), statement, ec.ECDSA(hashes.SHA256()))
    except (ValueError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _load(signed: bytes) -> x509.Certificate | x509.CertificateSigningRequest:
    try:
        if b"CERTIFICATE REQUEST-----" not in signed:
            return x509.load_pem_x509_certificate(signed)
        if (request := x509.load_pem_x509_csr(signed)).is_signature_valid:
            return request
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise InputError("It is damaged, or is not a signing request or a certificate.")


def _key_in(signed: bytes) -> ec.EllipticCurvePublicKey:
    key: PublicKeyTypes = _load(signed).public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP256R1):
        raise InputError("Its key is not a P-256 key.")
    return key


def _private(key: bytes) -> ec.EllipticCurvePrivateKey:
    try:
        loaded = serialization.load_pem_private_key(key, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        loaded = None
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        raise InputError("A private key is damaged. Restore it from a backup.")
    return loaded


def _subject(name: str, role: str) -> x509.Name:
    """The role keeps a site's subject apart from the authority's, whatever their names."""
    return x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
            x509.NameAttribute(NameOID.COMMON_NAME, checked_name(name)),
        ]
    )


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        if not _HOST.fullmatch(text.lower()):
            raise InputError(
                f"{text!r} is not a host name or an IP address. Give it as in coordinator.example.org, "
                "with no port."
            ) from None
        return x509.DNSName(text.lower())


def _from_now(life: timedelta) -> Validity:
    now = datetime.now(UTC)
    return now - _CLOCK_SKEW, now + life


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, valid: Validity, *, is_authority: bool = False
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(valid[0])
        .not_valid_after(valid[1])
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _issue(
    draft: x509.CertificateBuilder, purpose: x509.ObjectIdentifier, authority: bytes, authority_key: bytes
) -> bytes:
    signer = _private(authority_key)
    return _pem(
        draft.issuer_name(x509.load_pem_x509_certificate(authority).subject)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )


def _pem(signed: x509.Certificate | x509.CertificateSigningRequest) -> bytes:
    return signed.public_bytes(serialization.Encoding.PEM)
