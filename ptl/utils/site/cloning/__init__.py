"""Making a running cluster like a site."""

from ptl.utils.site.cloning.whole import Cloned, clone

__all__ = ["Cloned", "clone"]
