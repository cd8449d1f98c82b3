from pathlib import Path

import click

from hedgerow.web.schemas.files import write


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="schemas")
def main(folder: Path) -> None:
    """Write every schema to FOLDER."""
    write(folder)


if __name__ == "__main__":
    main()
