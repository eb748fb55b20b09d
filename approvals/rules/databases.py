"""SQL and its kin, read only where a database client receives it."""

import re
from collections.abc import Callable
from functools import lru_cache

from approvals.rules.rule import Rule, has_subcommand
from approvals.shell.calls import Call

_CLIENTS = (
    "psql pgcli mysql mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus clickhouse "
    "clickhouse-client cockroach cqlsh snowsql usql bq"
)
# A comment or a quoted text. MySQL runs what is inside `/*! */`.
_DATA = re.compile(r"--(?:\s[^\n]*|$)|/\*(?!!).*?(?:\*/|\Z)|'[^']*+'|\"[^\"]*+\"", re.S)
_STARTS = r"(?:^|\b(?:begin|then|analyze)\b|\$\$|[()]|/\*!\d*) ?"


@lru_cache(maxsize=8)
def _statements(text: str) -> tuple[str, ...]:
    """Lower case, with comments dropped and quoted text blanked."""
    readings = [_DATA.sub(lambda match: " q " if match[0][0] in "'\"" else " ", text)]
    if "\\'" in text or "#" in text:  # Dialects differ on where such a text or comment ends.
        readings.append(re.sub(r"#[^\n]*", " ", text))
    parts = (part for reading in readings for part in reading.lower().split(";"))
    return tuple(
        re.sub(r"\s+", " ", re.sub(r"(?m)^[\\.].*|^go$", "(", part)).strip() for part in parts
    )


@lru_cache(maxsize=32)
def _holds(text: str, pattern: str, unless: str) -> bool:
    return any(
        re.search(_STARTS + pattern, statement) and not (unless and re.search(unless, statement))
        for statement in _statements(text)
    )


def _sql(pattern: str, *, unless: str = "") -> Callable[[Call], bool]:
    def test(call: Call) -> bool:
        texts = [stream.text or "" for stream in (call.stdin, *call.known_files)]
        texts += (value for values in call.options.values() for value in values)
        return any(_holds(text, pattern, unless) for text in (*texts, *call.operands))

    return test


def _says(pattern: str) -> Callable[[Call], object]:
    return lambda call: re.search(pattern, " ".join([*call.args, call.stdin.text or ""]))


#: How each migration tool is told to start again from nothing.
_RESETS = {
    "manage.py": "flush|reset_db, migrate * zero",
    "django-admin": "flush|reset_db, migrate * zero",
    "artisan": "migrate:fresh|migrate:reset|migrate:refresh|db:wipe",
    "dotnet": "ef database drop",
    "alembic": "downgrade base",
    "flyway": "clean",
    "liquibase": "dropAll|drop-all",
    "supabase": "db reset",
}


def _resets_schema(call: Call) -> bool:
    if call.program in _RESETS:
        return has_subcommand(call, _RESETS[call.program])
    script = call.verb.rpartition("/")[2]
    resets = _RESETS[script].split(",") if script in _RESETS else ()
    return any(has_subcommand(call, f"* {reset}") for reset in resets)


_NARROWED = r"\bwhere\b(?! (?:1 ?= ?1|true|1)$)"


RULES = (
    Rule(
        "SQL DROP",
        "drops a table or a database",
        program=_CLIENTS,
        when=_sql(
            r"(?:drop (?:table|database|schema|keyspace|owned|user|role|view|index)\b"
            r"|alter table \S+ drop column\b)"
        ),
        catches=("mysql -e'drop  table a'", "sqlite3 a 'DROP/**/TABLE b'"),
        spares=("psql -c \"SELECT 'DROP TABLE a'\"",),
    ),
    Rule(
        "SQL DELETE without WHERE",
        "deletes every row of a table",
        program=_CLIENTS,
        when=_sql(r"delete from\b", unless=_NARROWED),
        catches=("psql -c 'DELETE FROM a -- WHERE b'", "psql -c 'delete from a where 1=1'"),
        spares=("psql -c 'DELETE FROM a WHERE b'",),
    ),
    Rule(
        "SQL UPDATE without WHERE",
        "overwrites every row of a table",
        program=_CLIENTS,
        when=_sql(r"update \S+ set\b", unless=_NARROWED),
        catches=("psql -c 'UPDATE a SET b = 0'",),
        spares=("psql -c 'UPDATE a SET b = 0 WHERE c'",),
    ),
    Rule(
        "SQL TRUNCATE",
        "empties a table",
        program=_CLIENTS,
        when=_sql(r"truncate [\w`$]"),
        catches=("psql -c 'truncate a'",),
        spares=("mysql -e 'SELECT TRUNCATE (a, 2)'",),
    ),
    Rule(
        "wipe datastore",
        "deletes a database",
        program="dropdb dropuser pg_dropcluster pg_resetwal",
        unless_flag="--help --version",
        catches=("dropdb a",),
        spares=("createdb a",),
    ),
    Rule(
        "wipe datastore",
        "deletes a database, or everything in it",
        program="mysqladmin rails rake prisma etcdctl sequelize sequelize-cli typeorm mix",
        subcommand="** drop|db:drop*|db:reset|db:purge|db:truncate_all|db:schema:load|del"
        "|schema:drop|ecto.drop|ecto.reset, migrate reset",
        unless_flag="--help",
        catches=("mysqladmin -u a drop b", "mix ecto.drop"),
        spares=("rails db:migrate",),
    ),
    Rule(
        "wipe datastore",
        "deletes a database, or everything in it",
        program="python manage.py django-admin php artisan dotnet alembic flyway liquibase "
        "supabase",
        when=_resets_schema,
        unless_flag="--help --sql",
        catches=("python manage.py flush", "php artisan migrate:fresh", "flyway clean"),
        spares=("python manage.py migrate", "dotnet clean", "python cache.py flush"),
    ),
    Rule(
        "wipe datastore",
        "drops what a database holds before filling it",
        program="pg_restore mongorestore mongoimport prisma",
        when=lambda call: (
            call.has("--drop", "--force-reset", "--accept-data-loss")
            or (call.has("-c", "--clean") and call.program == "pg_restore")
        ),
        catches=("pg_restore --clean -d a b", "prisma db push --force-reset"),
        spares=("pg_restore -d a b", "mongorestore -c a b"),
    ),
    Rule(
        "wipe datastore",
        "deletes stored messages, keys or series",
        program="rabbitmqctl rabbitmqadmin influx consul vault rpk nats",
        subcommand="reset|force_reset|purge*|delete*, kv|bucket|org|topic|stream|secrets "
        "delete|destroy|purge|rm|disable, kv metadata delete",
        unless_flag="--help",
        catches=("rabbitmqctl purge_queue a", "vault kv destroy a"),
        spares=("vault kv get delete",),
    ),
    Rule(
        "wipe datastore",
        "deletes stored messages",
        program="kafka-topics kafka-topics.sh",
        any_flag="--delete",
        catches=("kafka-topics.sh --delete --topic a",),
        spares=("kafka-topics --list",),
    ),
    Rule(
        "wipe datastore",
        "empties or stops a Redis server",
        program="redis-cli",
        when=_says(r"(?i)(?<!get )(?<!\S)(?:flushall|flushdb|shutdown|del \{\})(?!\S)"),
        catches=("echo flushdb | redis-cli",),
        spares=("redis-cli get flushall",),
    ),
    Rule(
        "wipe datastore",
        "deletes a database or a whole collection",
        program="mongosh",
        when=_says(r"\.drop(?:Database)? ?\(|\.(?:deleteMany|remove)\( ?(?:\{ ?\})? ?\)"),
        catches=("mongosh --eval 'db.dropDatabase()'",),
        spares=("mongosh --eval 'db.a.find()'",),
    ),
)
