"""The columns that a user names."""

from collections.abc import Collection

from osal.errors import not_among
from osal.utils.tables import column_name


def chosen(title: str, columns: Collection[str]) -> str:
    """The one among the columns that the user means, in any letter case."""
    if title in columns:
        return title
    for column in columns:
        if column_name(column) == column_name(title):
            return column
    raise not_among("column", title, columns)
