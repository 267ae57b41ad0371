"""The accuracy tables that have names: our own, and others' pinned to a commit and a checksum."""

from pathlib import Path

from vitlab.storage.download import RemoteFile

MICRO_TABLE = Path(__file__).parent / "tables" / "micro.csv"
_HOST = "https://raw.githubusercontent.com"
_OOD_VIT_NAS = (
    f"{_HOST}/vovantuan1999a/OoD-ViT-NAS/037c8e0aeb053759cbbdd82c9bdab2dfb424aaa2/architecture_infors"
)


def _table(name: str, sha256: str) -> RemoteFile:
    return RemoteFile(f"{_OOD_VIT_NAS}/{name}", sha256, f"benchmarks/{name}")


PUBLISHED: dict[str, RemoteFile] = {
    "ood_tiny": _table(
        "1k_Vit_Architecture_from_AutoFM_tiny.json",
        "5e07b49782d4f808c81fa565bcff5432293f832b8822224469f69edb380a1e70",
    ),
    "ood_small": _table(
        "1k_Vit_Architecture_from_AutoFM_small.json",
        "d70fb30822848d71ce88efcff071973dce7f2256bc1a5eb663fcc138ca6ee789",
    ),
    "ood_base": _table(
        "1k_Vit_Architecture_from_AutoFM_base.json",
        "b7ab49e1411c890f4372a50552c98b7589e75e66b4b42274738a1e07e2cc03ff",
    ),
}
