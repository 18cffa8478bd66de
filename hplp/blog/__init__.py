"""The BLOG language, as a front end to the ground model.

text -> parser -> declarations -> checker and definitions -> lowering -> nodes
"""

from hplp.blog.program import read

__all__ = ["read"]
