"""The cloud side's own CA, and the join tokens that its key signs."""

import base64
import hashlib
import hmac
import json
import secrets
import subprocess
import time
from pathlib import Path

TOKEN_LIFETIME_SECONDS = 24 * 60 * 60


class Authority:
    def __init__(self, directory: Path, address: str) -> None:
        directory.mkdir(exist_ok=True)
        self._directory = directory
        self.ca_file = directory / "ca.crt"
        self.server_certificate = directory / "server.crt"
        self.server_key = directory / "server.key"

        (directory / "openssl.cnf").write_text(
            "[req]\ndistinguished_name = name\n[name]\n"
            "[ca]\nbasicConstraints = critical, CA:true\n"
            "keyUsage = critical, digitalSignature, keyCertSign\n"
            "[server]\nextendedKeyUsage = serverAuth\n"
            f"subjectAltName = IP:{address}\n"
            "[node]\nextendedKeyUsage = clientAuth\n"
        )
        for key in ("ca.key", "server.key"):
            self._openssl(f"ecparam -name prime256v1 -genkey -noout -out {key}")
        self._openssl(
            "req -config openssl.cnf -new -x509 -extensions ca -days 3650 -key ca.key -subj /CN=KubeEdge -out ca.crt"
        )
        self.ca_der = self._openssl("x509 -in ca.crt -outform DER")
        self.key_der = self._openssl("ec -in ca.key -outform DER")

        request = self._openssl("req -config openssl.cnf -new -key server.key -subj /CN=cloudcore")
        self.server_certificate.write_bytes(self._sign(request, "server", "/O=KubeEdge/CN=cloudcore", "PEM"))

    def sign_node(self, request: bytes, name: str) -> bytes:
        subject = f"/O=system:nodes/CN=system:node:{name}"
        return self._sign(request, "node", subject, "DER")

    def mint_token(self) -> str:
        header = _encode_json({"alg": "HS256", "typ": "JWT"})
        claims = _encode_json({"exp": int(time.time()) + TOKEN_LIFETIME_SECONDS})
        ca_hash = hashlib.sha256(self.ca_der).hexdigest()
        return f"{ca_hash}.{header}.{claims}.{self._signature(f'{header}.{claims}')}"

    def accepts(self, jwt: str) -> bool:
        signed, _, signature = jwt.rpartition(".")
        if signature != self._signature(signed):
            return False
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        return claims["exp"] > time.time()

    def _signature(self, text: str) -> str:
        return _encode(hmac.digest(self.key_der, text.encode(), "sha256"))

    def _sign(self, request: bytes, role: str, subject: str, form: str) -> bytes:
        return self._openssl(
            f"x509 -req -CA ca.crt -CAkey ca.key -set_serial {secrets.randbits(63)} "
            f"-days 365 -extfile openssl.cnf -extensions {role} -outform {form} -subj",
            subject,
            stdin=request,
        )

    def _openssl(self, words: str, *arguments: str, stdin: bytes = b"") -> bytes:
        argv = ["openssl", *words.split(), *arguments]
        return subprocess.check_output(argv, input=stdin, cwd=self._directory)


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _encode_json(value: object) -> str:
    return _encode(json.dumps(value, separators=(",", ":")).encode())
