"""Tables on the terminal."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `headings` as plain text, with floats to two decimals. Redirected output is not wrapped."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{x:.2f}" if isinstance(x, float) else "-" if x is None else str(x)) for x in row))
    Console(width=None if Console().is_terminal else 400).print(table)
