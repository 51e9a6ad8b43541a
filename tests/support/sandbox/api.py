"""The sandbox's one server, which every endpoint, the metadata address and the proxy point at."""

import copy
import secrets

from tests.support.cloud import DROP, FakeCloud, Fault


class SandboxCloud(FakeCloud):
    """It takes only a token of its own, since other users of the machine can reach loopback too."""

    def __init__(self, checks_schemas):
        super().__init__(checks_schemas=checks_schemas)
        self.project = None
        self.accepted_token = secrets.token_hex(16)
        self.proxy_env = {"https_proxy": self.url}  # which refuses every host
        self.env = {
            "TPUCTL_API_ENDPOINT": self.url,
            "CLOUDSDK_AUTH_ACCESS_TOKEN": self.accepted_token,
            "GCE_METADATA_HOST": self.address,
            "GCE_METADATA_IP": self.address,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDQUOTAS": f"{self.url}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDBILLING": f"{self.url}/",
        }
        # No price or quota is stated, since a made-up one could be taken for Google's.
        self.routes["GET /v1/(services/[^/]+/skus|projects/demo/.*/quotaInfos/.*)"] = lambda *_: {}

    def route(self, method, path, query, headers, body):
        if "metadata-flavor" in headers:
            return DROP  # the client is not on Google Cloud
        if headers.get("authorization") != f"Bearer {self.accepted_token}":
            return Fault(401, "The sandbox takes only the token in its CLOUDSDK_AUTH_ACCESS_TOKEN.")
        if (method, path) == ("POST", "/preempt"):
            return {} if self.project.preempt(query["name"]) else None
        if "/projects/" in path and "/projects/demo/" not in f"{path}/":
            return Fault(403, "The sandbox has only the project demo.")
        with self.project.changing():
            return copy.deepcopy(super().route(method, path, query, headers, body))
