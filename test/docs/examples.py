"""Finds the SQL examples in a Markdown page, runs them in psql and says what went wrong."""

import re
import subprocess
from dataclasses import dataclass

FENCE = re.compile(r"^(?P<indent> *)```(?P<info>[^\n]*)\n(?P<body>.*?)^(?P=indent)``` *$",
                   re.M | re.S)
TOKEN = re.compile(r"""
      (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<command> \\[^\n]* )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
    | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
    | \w[\w$]* | \S
""", re.X | re.S)
ERROR_MARK = re.compile(r"--\s*error:\s*(\S*)")
COPY_FROM_STDIN = re.compile(r"\\?copy\b.*\bfrom\s+stdin\b", re.I | re.S)
END_OF_DATA = re.compile(r"^\\\.$", re.M)
CREATES_EXTENSION = re.compile(r"create\s+extension\s+(if\s+not\s+exists\s+)?hudimerge\b", re.I)
FOOTER = re.compile(r"\(\d+ rows?\)")
SEPARATOR = "--end-of-statement--"


@dataclass
class Statement:
    line: int
    sql: str
    sqlstate: str | None = None
    output: str | None = None


def split_block(sql, first_line):
    """Splits where psql would: at a semicolon outside any nesting, or at a backslash command."""
    statements = []
    start = sqlstate = previous = None
    position = depth = 0
    while token := TOKEN.search(sql, position):
        position, word = token.end(), token[0].lower()
        if token["comment"]:
            if start is None and (mark := ERROR_MARK.match(token[0])):
                sqlstate = mark[1]
            continue
        if start is None:
            start = token.start()
        if word in ("(", "case") or (previous, word) == ("begin", "atomic"):
            depth += 1
        elif word in (")", "end") and depth > 0:
            depth -= 1
        previous = word

        if token["command"] or (word == ";" and depth == 0) or not TOKEN.search(sql, position):
            if COPY_FROM_STDIN.match(sql, start, position):
                position = END_OF_DATA.search(sql, position).end()
            line = first_line + sql.count("\n", 0, start)
            statements.append(Statement(line, sql[start:position], sqlstate))
            start = sqlstate = None
    if start is not None:
        statements.append(Statement(first_line + sql.count("\n", 0, start), sql[start:], sqlstate))
    return statements


def find_statements(page):
    statements = []
    end_of_sql = None
    for fence in FENCE.finditer(page):
        body = re.sub(f"(?m)^{fence['indent']}", "", fence["body"])
        info = fence["info"].strip()
        if info == "text" and end_of_sql and not page[end_of_sql:fence.start()].strip():
            statements[-1].output = body
        block = split_block(body, page.count("\n", 0, fence.start()) + 2) if info == "sql" else []
        statements += block
        end_of_sql = fence.end() if block else None
    return statements


def write_script(statements):
    lines = []
    for statement in statements:
        ends_itself = statement.sql.endswith(";") or re.search(r"\\[^\n]*$", statement.sql)
        lines += [
            rf"\set ON_ERROR_STOP {'on' if statement.sqlstate is None else 'off'}",
            r"\set SQLSTATE 00000",
            statement.sql if ends_itself else statement.sql + "\n;",
            rf"\echo {SEPARATOR} :SQLSTATE",
            rf"\warn {SEPARATOR}",
        ]
    return "\n".join(lines) + "\n"


def significant_lines(text):
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n").splitlines()


def shows(expected, printed):
    expected, printed = significant_lines(expected), significant_lines(printed)
    return printed == expected or (printed[:-1] == expected and FOOTER.fullmatch(printed[-1]))


def judge(statement, sqlstate, output, messages):
    if statement.sqlstate not in (None, sqlstate):
        return f"should fail with {statement.sqlstate}, but gave {sqlstate}\n{messages}"
    # A page may show the notices or the error too, as a terminal would.
    if statement.output is None or any(shows(statement.output, printed)
                                       for printed in (output, messages + output)):
        return None
    return f"should print\n{statement.output}but printed\n{messages}{output}"


def check_page(page, database):
    """Runs the page in one session, and returns a description of each problem."""
    statements = find_statements(page)
    if not any(CREATES_EXTENSION.match(statement.sql) for statement in statements):
        statements.insert(0, Statement(0, "CREATE EXTENSION hudimerge;"))
    psql = subprocess.run(["psql", "-X", "-d", database], input=write_script(statements),
                          capture_output=True, encoding="utf-8", timeout=300)
    parts = re.split(rf"{SEPARATOR} (\w+)\n", psql.stdout)
    messages = psql.stderr.split(SEPARATOR + "\n")
    results = list(zip(parts[1::2], parts[0::2], messages))

    verdicts = [judge(statement, *result) for statement, result in zip(statements, results)]
    if len(results) < len(statements):
        verdicts.append(f"failed\n{messages[-1]}")
    return [f"line {statement.line}: {statement.sql}\n{verdict}"
            for statement, verdict in zip(statements, verdicts) if verdict]
