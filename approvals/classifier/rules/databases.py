"""SQL and its kin, read only where a database client receives it."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from approvals.classifier.rules.rule import Rule, has_subcommand
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.syntax import Word

_CLIENTS = (
    "psql pgcli mysql mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus clickhouse "
    "clickhouse-client cockroach cqlsh snowsql usql bq"
)
# A comment or a quoted text. MySQL runs what is inside `/*! */`, and `--1` is a sum there.
_DATA = r"/\*(?!!).*?(?:\*/|\Z)|'[^']*+'|\"[^\"]*+\""
_STANDARD = re.compile(rf"--[^\n]*|{_DATA}", re.S)
_MYSQL = re.compile(rf"--(?:\s[^\n]*|$)|{_DATA}", re.S)
_CLIENT_COMMAND = re.compile(r"(?m)^[ \t]*+(?:[\\.](?:(?!\\\\).)*+|go$)|\\g")
# To some clients, an apostrophe in one of these opens no text.
_OTHER_QUOTING = re.compile(r"(?ms)`[^`]*+`|\$\$.*?\$\$|\[[^\[\]]*+\]|^[ \t]*+[\\.][^\n]*+")

# T-SQL needs no `;` between statements, so a later one's WHERE must not narrow an earlier one.
_NEXT_STATEMENT = re.compile(
    r"(?<!\bon)(?<!\bor)(?<!\bof)(?<!\bfor)(?<!\bthen)(?<!explain)(?<!after)(?<!before)(?<!,)"
    r" (?=(?:select|insert|update|delete) (?!=))"
)


@lru_cache(maxsize=8)
def _statements(text: str, mysql: bool) -> tuple[str, ...]:
    """Lower case, with comments dropped and quoted text blanked."""
    unquoted = _OTHER_QUOTING.sub(lambda match: match[0].replace("'", " "), text)
    readings = [
        dialect.sub(lambda match: " q " if match[0][0] in "'\"" else " ", each)
        for each in {text, unquoted}
        for dialect in (_STANDARD, _MYSQL)[: 1 + mysql]
    ]
    # Dialects differ on where such a text or comment ends.
    if "\\'" in text or any("#" in each for each in readings):
        readings.append(re.sub(r"#[^\n]*", " ", text))
    parts = (
        part for each in readings for part in _CLIENT_COMMAND.sub(";", each.lower()).split(";")
    )
    levels = (" ".join(level.split()) for part in parts for level in _levels(part))
    return tuple(each for level in levels for each in _NEXT_STATEMENT.split(level))


def _levels(statement: str) -> Iterator[str]:
    """Each pair of parentheses by itself, since a subquery's WHERE narrows only the subquery."""
    levels: list[list[str]] = [[]]
    for piece in re.split(r"([()])", re.sub(r"\( ?(?:1 ?= ?1|true) ?\)", " true ", statement)):
        if piece == "(":
            levels[-1].append(" () ")
            levels.append([])
        elif piece == ")" and levels[1:]:
            yield "".join(levels.pop())
        else:
            levels[-1].append(piece)
    yield from map("".join, levels)


@lru_cache(maxsize=32)
def _holds(text: str, mysql: bool, pattern: str, unless: str) -> bool:
    found = (re.search(pattern, statement) for statement in _statements(text, mysql))
    return any(m and not (unless and re.search(unless, m.string[m.end() :])) for m in found)


def _sql(pattern: str, *, unless: str = "") -> Callable[[Call], bool]:
    def test(call: Call) -> bool:
        piped = [word.output for word in call.args if isinstance(word, Word) and word[:2] == "<("]
        texts = [stream.text or "" for stream in (call.stdin, *call.known_files, *piped)]
        texts += (value for values in call.options.values() for value in values)
        mysql = call.program in ("mysql", "mycli", "usql")
        return any(_holds(text, mysql, pattern, unless) for text in (*texts, *call.operands))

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


_NARROWED = r"\bwhere\b(?! (?:1 ?= ?1|true|1)(?:$| (?:returning|limit) ))"


RULES = (
    Rule(
        "SQL DROP",
        "drops a table or a database",
        program=_CLIENTS,
        when=_sql(
            r"(?<![a-z_])drop (?:materialized )?"
            r"(?:table|database|schema|keyspace|owned|user|role|view|index|column)\b"
            r"|\balter table \S++ drop (?!constraint |primary |foreign |key |check )\w"
        ),
        catches=("mysql -e'drop  table a'", "sqlite3 a 'DROP/**/TABLE b'"),
        spares=("psql -c \"SELECT 'DROP TABLE a'\"",),
    ),
    Rule(
        "SQL DELETE without WHERE",
        "deletes every row of a table",
        program=_CLIENTS,
        when=_sql(
            r"(?<![a-z_])(?<!explain )delete (?:(?!on )[\w.,()]++ ){0,3}?from\b", unless=_NARROWED
        ),
        catches=("psql -c 'DELETE FROM a -- WHERE b'", "psql -c 'delete from a where 1=1'"),
        spares=("psql -c 'DELETE FROM a WHERE b'",),
    ),
    Rule(
        "SQL DELETE without WHERE",
        "deletes every row of a table",
        program="sqlcmd sqlplus bq usql",  # Their dialects let FROM be left out.
        when=_sql(r"^delete (?!(?:on|or|to|from) )\S", unless=_NARROWED),
        catches=("sqlcmd -Q 'DELETE a'",),
        spares=("sqlcmd -Q 'DELETE a WHERE b = 1'",),
    ),
    Rule(
        "SQL UPDATE without WHERE",
        "overwrites every row of a table",
        program=_CLIENTS,
        when=_sql(
            r"(?<![a-z_])(?<!\bon )(?<!explain )update (?:(?!set )\S{1,200}+ ){1,4}set\b",
            unless=_NARROWED,
        ),
        catches=("psql -c 'UPDATE a SET b = 0'",),
        spares=("psql -c 'UPDATE a SET b = 0 WHERE c'",),
    ),
    Rule(
        "SQL TRUNCATE",
        "empties a table",
        program=_CLIENTS,
        when=_sql(r"(?<![a-z_])truncate (?!on |or |from )[\w`$]"),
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
