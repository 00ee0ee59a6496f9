"""See old_formats.py."""

from dabexp.experiment.store.old_formats import LISTINGS, listing_of

__all__ = ["LISTINGS", "listing_of"]
