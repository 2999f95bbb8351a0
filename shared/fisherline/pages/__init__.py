"""The look of every page: templates, one stylesheet and charts. Nothing is fetched from outside.

A self-contained report extends `document.html` and fills its `title`, `lead` and `content` blocks.
Templates have the filters `count` (12,345), `percent` (12.3%) and `decimal` (0.123), each of which
shows a dash for a missing value. `fisherline.css` names the classes that pages share.
"""

from fisherline.pages.rendering import environment, render

__all__ = ["environment", "render"]
