"""A model's files, in a folder or on the Hugging Face hub."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from yaml import YAMLError, safe_load_all

from vitlab.errors import VitlabError
from vitlab.models.weight_files import read_tensors
from vitlab.storage.documents import parse_json
from vitlab.storage.places import located
from vitlab.storage.text import read_text

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def unavailable(what: str, error: Exception) -> VitlabError:
    cause = re.split(r"\n|\. ", str(error).strip())[0]  # the client's advice runs to paragraphs
    return VitlabError(
        f"{what} could not be fetched ({type(error).__name__}: {cause}); "
        "check the name and the connection, or give a folder that holds the model"
    )


@dataclass(frozen=True)
class Repository:
    place: Path | str  # a folder, or a hub name with an optional @revision

    def file(self, name: str) -> Path | None:
        if isinstance(self.place, Path):
            return self.place / name if (self.place / name).is_file() else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        repository, _, revision = self.place.partition("@")
        try:
            return Path(hf_hub_download(repository, name, revision=revision or None))
        except LocalEntryNotFoundError as error:
            # Offline, the cache may still remember that the hub has no such file.
            if try_to_load_from_cache(repository, name, revision=revision or None) is None:
                raise unavailable(name, error) from error
        except EntryNotFoundError:
            pass
        except Exception as error:  # the client raises those of its HTTP library too
            raise unavailable(name, error) from error
        return None

    def document(self, name: str) -> dict[str, Any]:
        """Return the JSON object in the file `name`, or an empty one if the file is absent."""
        if (path := self.file(name)) is None:
            return {}
        text = read_text(path)
        with located(name):
            if not isinstance(content := parse_json(text), dict):
                raise VitlabError("holds no JSON object")
        return content

    def licence(self) -> str | None:
        """Return the licence in the model card's header. A card that cannot be had or read states none."""
        with suppress(VitlabError, YAMLError):
            text = read_text(path) if (path := self.file("README.md")) else ""
            card = next(safe_load_all(text)) if text.lstrip().startswith("---") else None
            if isinstance(card, dict) and (stated := card.get("license_name") or card.get("license")):
                return ", ".join(map(str, stated)) if isinstance(stated, list) else str(stated)
        return None

    def tensors(self, names: tuple[str, ...] = WEIGHT_FILES) -> dict[str, Tensor]:
        for name in names:
            if path := self.file(name):
                return read_tensors(path)
            if shards := self.document(f"{name}.index.json").get("weight_map"):
                return {k: v for shard in sorted(set(shards.values())) for k, v in self._shard(shard).items()}
        raise VitlabError(f"has no weights: neither {' nor '.join(names)}")

    def _shard(self, name: str) -> dict[str, Tensor]:
        if (path := self.file(name)) is None:
            raise VitlabError(f"lacks {name}, which its index lists")
        return read_tensors(path)
