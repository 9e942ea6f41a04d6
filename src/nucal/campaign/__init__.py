"""One pool, its features and its labels, with what is worth keeping between calls."""

from nucal.campaign.campaign import Campaign

__all__ = ["Campaign"]
