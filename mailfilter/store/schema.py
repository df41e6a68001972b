"""The tables of each part of the store, in SQL that SQLite and PostgreSQL both read.

A released format never changes: a new one gets the next version, and a migration.
"""

VERSION = 1

# With SQLite each part is a file of its own, so a long import never holds up mail.
PARTS = {
    "ledger": {
        "head": "id BIGINT PRIMARY KEY, stamp BYTEA NOT NULL, data BYTEA NOT NULL",
        "lessons": """id ROWKEY, digest BYTEA NOT NULL UNIQUE, label TEXT NOT NULL,
            spam INTEGER NOT NULL, source TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
            prior DOUBLE PRECISION, weight BIGINT NOT NULL, streak BIGINT NOT NULL,
            effects BYTEA NOT NULL, replaced BYTEA""",
        "excerpts": "id ROWKEY, data BYTEA NOT NULL",
        "cursors": "name TEXT PRIMARY KEY, value TEXT NOT NULL",
        "log": """position ROWKEY, previous BYTEA NOT NULL, size BIGINT NOT NULL,
            data BYTEA NOT NULL""",
    },
    "recent": {
        "recent": """id TEXT PRIMARY KEY, oldest DOUBLE PRECISION NOT NULL,
            newest DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL, records BYTEA NOT NULL,
            excerpts BYTEA NOT NULL""",
        "nodes": "name TEXT PRIMARY KEY, position BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL",
    },
    "quarantine": {
        "quarantine": """id TEXT PRIMARY KEY, time DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL,
            record BYTEA NOT NULL, envelope BYTEA NOT NULL, message BYTEA NOT NULL""",
    },
}

INDEXES = {
    "ledger": {
        "lessons_by_side": "lessons (spam, id, prior)",
        "lessons_by_source": "lessons (source, time)",
    },
    "recent": {"recent_by_time": "recent (newest, oldest, size)"},
    "quarantine": {"quarantine_by_time": "quarantine (time, size)"},
}
