from support.fixtures import cluster, database, db, template  # noqa: F401
