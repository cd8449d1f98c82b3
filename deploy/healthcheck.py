"""The container's health check: exit with 0 if the server in it is ready, whether it speaks HTTP or HTTPS."""

import os
import ssl
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection

port = int(os.environ.get("HEDGEROW_SERVE_PORT", 8080))
# The certificate names the service and not loopback. Nothing secret is sent, so it need not be checked.
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

for connection in HTTPConnection("127.0.0.1", port, 10), HTTPSConnection("127.0.0.1", port, timeout=10, context=tls):
    with suppress(OSError, HTTPException):
        connection.request("GET", "/readyz")
        sys.exit(connection.getresponse().status != 200)
sys.exit(f"nothing answers on port {port}")
