from support.fixtures import new_server, server, start_server, template  # noqa: F401
