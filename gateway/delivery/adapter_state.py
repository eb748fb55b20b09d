"""What adapters remember across restarts, such as the last message seen in a channel."""

from core.database import Db


def recall(db: Db, platform: str, prefix: str) -> dict[str, str]:
    rows = db.execute(
        "SELECT key, value FROM adapter_state WHERE platform = ? AND key >= ? AND key < ?",
        (platform, prefix, f"{prefix}\U0010ffff"),
    )
    return dict(rows.fetchall())


def remember(db: Db, platform: str, key: str, value: str | None) -> None:
    if value is None:
        db.execute("DELETE FROM adapter_state WHERE platform = ? AND key = ?", (platform, key))
    else:
        db.execute("INSERT OR REPLACE INTO adapter_state VALUES (?, ?, ?)", (platform, key, value))
