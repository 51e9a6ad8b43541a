"""What the fake cloud has for logging in: guest attributes, a node's metadata, the project's, and OS Login.

It also plays each worker's guest agent, which puts a published key in place. Bodies and replies are checked against the
discovery documents.
"""

from tests.support.cloud import validator

ACCOUNT, OS_LOGIN_USER = "ada@example.com", "ada_example_com"
_NODE = r"/v2/(?P<path>projects/demo/locations/[^/]+/nodes/(?P<name>[^/:]+))"


class FakeLogins:
    """`patch_faults` are the replies to the next changes of metadata, each with whether the change takes effect."""

    def __init__(self, cloud):
        self._cloud = cloud
        self.workers = {}  # by the name of their node, or by its path where zones share a name
        self.attributes = self.published  # or another function from a node's name to the reply
        self.project_metadata = {}
        self.profile = {"name": "1"}
        self.patch_faults = []
        self.writes = []
        self._patched = None
        self.env = {
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{cloud.url}/compute/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_OSLOGIN": f"{cloud.url}/",
            "CLOUDSDK_CORE_ACCOUNT": ACCOUNT,
        }
        cloud.routes |= {
            f"POST {_NODE}:getGuestAttributes": self._guest_attributes,
            f"PATCH {_NODE}": self._patch,
            r"GET /v2/(projects/demo/locations/[^/]+/operations/[^/]+)": self._operation,
            "GET /compute/v1/projects/demo": self._project,
            # Unless Compute Engine is served too, it has nothing.
            "GET /compute/v1/projects/demo/(zones|regions)/[^/]+/[^/]+/.*": lambda *_: None,
            "GET /compute/v1/projects/demo/(zones/[^/]+|regions/[^/]+|aggregated)/[^/]+": lambda *_: {},
            f"GET /v1/users/{ACCOUNT}/loginProfile": lambda *_: self._checked(
                self.profile, "LoginProfile", "oslogin", "v1"
            ),
            f"POST /v1/users/{ACCOUNT}:importSshPublicKey": self._import_key,
        }

    def published(self, name):
        def attributes(number, worker):
            kind, key = worker.host_key.split()
            items = [
                {"namespace": "hostkeys", "key": kind, "value": key},
                {
                    "namespace": "deviceInfo",
                    "key": "hostname",
                    "value": worker.hostname or f"t1v-n-6a2b8934-w-{number}",
                },
            ]
            return {"queryValue": {"items": items}}

        return {"guestAttributes": [attributes(*each) for each in enumerate(self.workers[name])]}

    def _guest_attributes(self, match, query, body):
        assert body == {"workerIds": [""]}
        reply = self.attributes(match["path"] if match["path"] in self.workers else match["name"])
        return self._checked(reply, "GetGuestAttributesResponse") if isinstance(reply, dict) else reply

    def _patch(self, match, query, body):
        assert query["updateMask"] == "metadata" and list(self._checked(body, "Node")) == ["metadata"]
        self.writes.append(body)
        self._patched = match["path"]
        reply, takes_effect = self.patch_faults.pop(0) if self.patch_faults else (None, True)
        if takes_effect:
            self._cloud.add(self._cloud.scripts[match["path"]][-1] | body)
            for line in filter(None, body["metadata"]["ssh-keys"].splitlines()):
                for worker in self.workers[match["name"]]:
                    worker.authorize(*line.split(":", 1))
        return reply or {"name": f"{match['path'].rsplit('/', 2)[0]}/operations/operation-{len(self.writes)}"}

    def _operation(self, match, query, body):
        return self._checked({"name": match[1], "done": True, "response": {"name": self._patched}}, "Operation")

    def _project(self, match, query, body):
        items = [{"key": key, "value": value} for key, value in self.project_metadata.items()]
        return {"name": "demo", "commonInstanceMetadata": {"items": items}}

    def _import_key(self, match, query, body):
        assert query["projectId"] == "demo"
        self.writes.append(self._checked(body, "SshPublicKey", "oslogin", "v1"))
        self.profile |= {
            "posixAccounts": [{"username": "elsewhere"}, {"username": OS_LOGIN_USER, "primary": True}],
            "sshPublicKeys": {"fingerprint": {"key": body["key"]}},
        }
        for workers in self.workers.values():
            for worker in workers:
                worker.authorize(OS_LOGIN_USER, body["key"])
        return self._checked({"loginProfile": self.profile}, "ImportSshPublicKeyResponse", "oslogin", "v1")

    def _checked(self, document, schema, api="tpu", version="v2"):
        if self._cloud.checks_schemas:
            validator(version, schema, api).validate(document)
        return document
