"""What each kind of stored data set provides. `splits` adds the rules that they share."""

from abc import ABC, abstractmethod

from vitlab.data.imageset import ImageSet
from vitlab.data.source import Split


class Store(ABC):
    #: Where the data lies and what is there, as a clause for an error about a missing split.
    description: str
    #: The labelled splits that exist as such, before any validation images are held out.
    splits: tuple[Split, ...]

    @abstractmethod
    def read(self, split: Split) -> ImageSet:
        """Return all the images of `split`, which is one of `splits`."""

    def unlabelled(self) -> ImageSet | None:
        """Return pictures without labels, where they suit a proxy better than any of `splits`."""
        return None
