"""A site's half of joining: it makes a key, and has the desk put that key on the roster."""

from federated.consortium.certificates import public_key
from federated.consortium.desk import ask
from federated.consortium.digests import key_digest
from federated.consortium.invitations import Invitation
from federated.consortium.member import Membership
from federated.consortium.roster import Roster
from federated.engines.grpc import Credentials, Route
from federated.errors import InputError
from federated.storage.kept import read_small, write_new


def join(site: Membership, invitation: Invitation, route: Route) -> None:
    """The key is on the disk before it is sent, so a repeat after a crash sends the same one."""
    site.check_authority(invitation.authority)
    path = site.folder / f"invited-{key_digest(invitation.certificate)[:8].hex()}.csr"
    if not path.exists():
        invitation.check_dates()
        write_new(path, read_small(site.request(new_key=True)))
    request = read_small(path)
    if site.has_joined() and public_key(site.credentials().certificate) == public_key(request):
        return
    invitation.check_dates()
    credentials = Credentials(invitation.authority, invitation.certificate, invitation.key)
    roster = Roster.parse(ask(route, credentials, join=request), "What the coordinator sent")
    if roster.authority != invitation.authority or roster.keys().get(site.name) != public_key(request):
        raise InputError("The coordinator answered with a certificate that is not for this site's key.")
    site.keep_certificate(roster)
