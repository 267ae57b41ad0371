"""The accuracy tables that have names: our own, and those that conf/published.yaml lists."""

from pathlib import Path

from vitlab.storage.documents import read_document
from vitlab.storage.download import RemoteFile, fetch
from vitlab.storage.locations import conf_dir

MICRO_TABLE = Path(__file__).parent / "tables" / "micro.csv"
TAILORING_TABLE = MICRO_TABLE.with_name("tailoring.csv")
BUNDLED = {"micro": MICRO_TABLE, "tailoring": TAILORING_TABLE}
FACTS = read_document(conf_dir() / "published.yaml")
PUBLISHED = {
    name: RemoteFile(table["url"], table["sha256"], f"benchmarks/{table['url'].rpartition('/')[2]}")
    for name, table in FACTS["tables"].items()
}


def table_path(name: str) -> Path:
    """Return the file of a named table, downloading it if need be."""
    return BUNDLED.get(name) or fetch(PUBLISHED[name])
