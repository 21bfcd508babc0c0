"""Named records of one kind, such as media, drivers or checks, to which other code can add."""

import functools
import importlib.metadata

ENTRY_POINT_GROUP = "specklekit.plugins"


@functools.cache
def _import_installed_plugins() -> None:
    """Importing a plug-in's module is what registers its records."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:  # it is another package's code
            raise ValueError(f"the installed plug-in {entry.name} cannot be loaded: {error!r}") from error


class Registry[Record]:
    """Names take any letter case. Installed plug-ins are imported only once our own records do not suffice.

    ``key`` is the word for a name in messages, such as "driver" or "model".
    """

    def __init__(self, key: str, records: dict[str, Record]) -> None:
        self._key = key
        self._records = dict(records)
        self.built_in = dict(records)

    def add(self, name: str, record: Record) -> None:
        """A plug-in may be loaded twice, so its record may be replaced. Ours may not."""
        if name.lower() in self.built_in:
            raise ValueError(f"the {self._key} {name!r} is one of specklekit's own: choose another name")
        self._records[name.lower()] = record

    def all(self) -> dict[str, Record]:
        """Ours first, and then the plug-ins' in the order of their loading."""
        _import_installed_plugins()
        return dict(self._records)

    def __getitem__(self, name: str) -> Record:
        records = self._records if name.lower() in self._records else self.all()
        if name.lower() not in records:
            known = ", ".join(map(repr, records))
            raise ValueError(
                f"{self._key} must be one of {known}, not {name!r}; one of your own needs --plugin FILE.py"
            )
        return records[name.lower()]
