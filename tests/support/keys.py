"""Throwaway keys, for the fake token server and for Kubernetes."""

from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@cache
def private_key_pem():
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key.decode()


def service_account(token_uri):
    return {
        "type": "service_account",
        "client_email": "a@example.test",
        "private_key": private_key_pem(),
        "token_uri": token_uri,
    }
