from support.fixtures import (cluster, database, db, new_server, start_server,  # noqa: F401
                              template)
