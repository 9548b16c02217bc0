"""For mkdocstrings: parameters that share a docstring's entry keep their own types and defaults.

Otherwise each is shown with those of the first.
"""

from griffe import DocstringSectionParameters, Extension


class OwnSignatures(Extension):
    def on_function(self, *, func, **_):
        for section in func.docstring.parsed if func.docstring else ():
            if isinstance(section, DocstringSectionParameters):
                for entry in (one for one in section.value if one.name in func.parameters):
                    own = func.parameters[entry.name]
                    entry.default = own.default
                    if any(entry.annotation is other.annotation for other in func.parameters):
                        entry.annotation = own.annotation  # the docstring gave none
