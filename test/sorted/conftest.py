from support.fixtures import (cluster, database, db, new_server, server,  # noqa: F401
                              start_server, template)
