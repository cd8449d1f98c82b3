"""An OAuth 2 token server on loopback, which issues signed JWTs for client credentials and publishes its key."""

import base64
import json
import math
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

import trustme
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

SECRET = "test-only+client/secret"
AUDIENCE = "kafka"


def _encoded(data):
    data = json.dumps(data).encode() if isinstance(data, dict) else data
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class TokenServer:
    """A context. Tokens are at `url`, over TLS that `ca_file` vouches for, and the key is at `keys_url`.

    Any client id is let in with `SECRET`. Tests may set the tokens' `life`, or an `answer` to give in place of one.
    """

    def __init__(self, folder):
        self.life, self.answer = 600, None
        self.requests, self.issued = [], []
        self.key = rsa.generate_private_key(65537, 2048)
        self.ca_file = folder / "token-ca.pem"
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self._servers = secure, plain = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        secure.socket = tls.wrap_socket(secure.socket, server_side=True)
        self.url = f"https://127.0.0.1:{secure.server_port}/token"
        self.keys_url = f"http://127.0.0.1:{plain.server_port}/keys"

    def __enter__(self):
        for server in self._servers:
            server.tokens = self
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def settings(self, client_id="hedgerow", **changes):
        """The `oauth` table of a client of this server."""
        return {
            "token_url": self.url,
            "client_id": client_id,
            "client_secret": SECRET,
            "ca_file": self.ca_file,
        } | changes

    def sign(self, subject, audience=AUDIENCE, key=None):
        now = time.time()
        claims = {"sub": subject, "aud": audience, "iat": int(now), "exp": math.ceil(now + self.life)}
        signed = f"{_encoded({'alg': 'RS256', 'kid': 'only'})}.{_encoded(claims | {'jti': str(len(self.issued))})}"
        self.issued.append(
            f"{signed}.{_encoded((key or self.key).sign(signed.encode(), padding.PKCS1v15(), SHA256()))}"
        )
        return self.issued[-1]

    def grant(self, client_id, secret, form):
        self.requests.append(form)
        if self.answer:
            return self.answer
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        if secret != SECRET:  # Some servers repeat what they were sent.
            return 401, {"error": "invalid_client", "error_description": f"{secret} is not the secret"}
        token = self.sign(client_id, form.get("audience", AUDIENCE))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.life}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        modulus = self.server.tokens.key.public_key().public_numbers().n.to_bytes(256)
        key = {"kty": "RSA", "kid": "only", "alg": "RS256", "use": "sig", "n": _encoded(modulus), "e": "AQAB"}
        self._reply(200, {"keys": [key]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client_id, secret = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode().split(":")
        self._reply(*self.server.tokens.grant(unquote_plus(client_id), unquote_plus(secret), form))

    def _reply(self, status, body):
        data = json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", len(data))
            self.send_header("Location", self.server.tokens.keys_url)  # It counts only with a status that redirects.
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
