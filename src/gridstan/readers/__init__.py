"""Read the input of a command: a table with `read_table`, and JSON text with `read_utf8`.

Error messages name the command-line option that fixes the input.
"""

from gridstan.readers.encoding import read_utf8
from gridstan.readers.source import get_source_name
from gridstan.readers.table import Table, read_table

__all__ = ["Table", "get_source_name", "read_table", "read_utf8"]
