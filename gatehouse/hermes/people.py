"""Paired users. They keep their access, and none becomes an owner by having been paired."""

from core import audit
from core.config.schema import Config
from core.errors import GatehouseError
from core.people import Role
from core.visible import visible_line
from gatehouse.hermes.move import Move
from gateway.access import authorization
from pairing import codes, ids

FOLDERS = ("platforms/pairing", "pairing")  # Hermes merges them, and the second wins.
_BY = "hermes"
#: A platform's other name in Hermes.
PLATFORM_NAMES = {"whatsapp_cloud": "whatsapp"}


def read(move: Move) -> dict[tuple[str, str], codes.Paired]:
    """By platform and id. Raises `GatehouseError`."""
    found = {}
    for folder in FOLDERS:
        for path in sorted((move.source / folder).glob("*-approved.json")):
            platform = path.name.removesuffix("-approved.json")
            platform = PLATFORM_NAMES.get(platform, platform)
            people = move.read_json(path) or {}
            if not isinstance(people, dict):
                raise GatehouseError(f"{path} should map each user's id to details. Mend it.")
            for user, details in people.items():
                user = ids.normalize(platform, user)
                details = details if isinstance(details, dict) else {}
                name = visible_line(str(details.get("user_name") or "")[: codes.MAX_NAME])
                at = details.get("approved_at")
                at = at if isinstance(at, int | float) and 0 < at < move.now else move.now
                found[platform, user] = codes.Paired(platform, user, name, at, _BY, owner=False)
    return found


def carry(move: Move, config: Config, people: list[codes.Paired]) -> None:
    db = move.db
    for each in people:
        person, item = each.person, f"person:{each.person.key}"
        if each.platform not in (*ids.SPELLINGS, *config.other_platforms):
            move.report.left.append(f"Paired user {person.label}: there is no such platform here.")
        elif fault := ids.fault(each.platform, each.user_id):
            move.report.left.append(f"Paired user {person.label}: {fault}.")
        elif move.recall(item) is None:
            move.remember(item)
            db.execute("INSERT OR IGNORE INTO pairing_begun VALUES (1)")
            values = (each.platform, each.user_id, each.name, each.approved_at, _BY)
            if db.execute("INSERT OR IGNORE INTO paired VALUES (?,?,?,?,?,0,1)", values).rowcount:
                audit.record(db, "pairing", now=move.now, person=person.key, outcome="imported")
                move.report.carried.append(f"Paired user {person.label}")
    _name_owners(move, config)


def _name_owners(move: Move, config: Config) -> None:
    everyone = authorization.everyone(move.db, config)
    if owners := [each.person.label for each in everyone if each.access.role is Role.OWNER]:
        move.report.review.append(
            f"Owners, who can approve commands on the host: {', '.join(owners)}. "
            "To choose others, set gateway.owners."
        )
    elif everyone:
        move.report.review.append(
            "Nobody is an owner in a chat, so no command can be approved on the host from one. "
            "Name yourself: gatehouse config set gateway.owners PLATFORM:ID"
        )
