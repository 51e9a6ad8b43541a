"""OS Login, under which a key belongs to a Google account and not to a VM's metadata."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from tpuctl.core.base.errors import AccessError, InputError, NotFoundError
from tpuctl.core.gcp.compute import COMPUTE_API
from tpuctl.core.gcp.faults import Api, read_reply
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request
from tpuctl.core.gcp.urls import other_endpoint
from tpuctl.core.inputs.fields import Field

_SWITCH = "enable-oslogin"
_OS_LOGIN = Api("oslogin.googleapis.com", "api_endpoint", r"os.?login", "Ask for roles/compute.osLogin on the project.")


class OsLogin:
    """`is_redirected` is whether the API that has the TPU has been given another endpoint."""

    def __init__(self, session: HttpSession, compute_endpoint: str | None, *, is_redirected: bool) -> None:
        self._session = session
        self._compute_endpoint = compute_endpoint
        self._is_redirected = is_redirected

    def is_on(self, project: str, metadata: Mapping[str, str]) -> bool | None:
        """A machine's own `metadata` outranks its project's. None if that decides, and we may not read it."""
        value = metadata.get(_SWITCH)
        if value is None and self._compute_endpoint:
            session, path = self._session.for_api(COMPUTE_API), f"projects/{project}"
            try:
                reply = read_reply(session.read(Request(f"{self._compute_endpoint}/{path}"), path), path)
            except (AccessError, NotFoundError) as error:
                self._session.settings.log(f"OS Login is taken to be off: {error}")
                return None
            items = reply["commonInstanceMetadata"]["items"].items()
            value = next((each["value"].optional_text() for each in items if each["key"].text() == _SWITCH), None)
        return (value or "").strip().lower() == "true"

    def add_key(self, project: str, public_key: str, *, may_write: bool) -> tuple[str | None, str | None]:
        """The name to log in with, and the account that the key was added to if it had to be."""
        account = self._session.account()
        if not account:
            raise AccessError(
                "OS Login is on, but nothing says which account these credentials belong to",
                "Set it with `gcloud config set account EMAIL`, or in CLOUDSDK_CORE_ACCOUNT.",
            )
        endpoint = other_endpoint(_OS_LOGIN.service, self._session.settings, is_redirected=self._is_redirected)
        if not endpoint:
            raise InputError(
                "OS Login is on, but only the API that has the TPU has been given another endpoint",
                "Set CLOUDSDK_API_ENDPOINT_OVERRIDES_OSLOGIN too.",
            )
        session, path = self._session.for_api(_OS_LOGIN), f"projects/{project}/users/{account}"
        url, query = f"{endpoint}/v1/users/{quote(account, safe='@')}", urlencode({"projectId": project})
        with _as_the_tokens_owner(account):
            profile = read_reply(session.read(Request(f"{url}/loginProfile?{query}"), path), path)
        keys = [" ".join(each["key"].text().split()[:2]) for _, each in profile["sshPublicKeys"].entries()]
        if not may_write or (public_key in keys and _user(profile)):
            return _user(profile), None
        body, headers = json.dumps({"key": public_key}), {"content-type": "application/json"}
        request = Request(f"{url}:importSshPublicKey?{query}", "POST", headers, body)
        with _as_the_tokens_owner(account):
            profile = read_reply(session.write(request, path, is_idempotent=True), path)["loginProfile"]
        if not _user(profile):
            raise AccessError(f"OS Login gives {account} no user name in {project}", _OS_LOGIN.permission_hint)
        return _user(profile), account


@contextmanager
def _as_the_tokens_owner(account: str) -> Iterator[None]:
    try:
        yield
    except AccessError as error:
        if "must match the user" not in str(error):
            raise
        raise AccessError(
            f"OS Login was asked about gcloud's account {account}, but the credentials in use are another account's",
            "Set CLOUDSDK_CORE_ACCOUNT to theirs, or run `gcloud auth application-default login` as that account.",
        ) from None


def _user(profile: Field) -> str | None:
    accounts = sorted(profile["posixAccounts"].items(), key=lambda account: not account["primary"].flag())
    return accounts[0]["username"].text() if accounts else None
