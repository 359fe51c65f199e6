"""An image's key: the digest of the first file that showed its picture. Answers and questions belong to keys."""

from collections.abc import Mapping
from pathlib import Path

from osal.project.answers import AnswerLog
from osal.storage.database import is_writable
from osal.storage.project_store import ProjectStore


class Keys:
    """A digest is its own key unless `aliases` has another. A read-only project holds new ones in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsaved: dict[bytes, bytes] = {}

    def aliases(self) -> dict[bytes, bytes]:
        """The key for each digest that is not its own."""
        with ProjectStore.read(self.folder) as store:
            return store.aliases() | self._unsaved

    def of(self, digests: list[bytes]) -> list[bytes]:
        """The key for each of these digests."""
        aliases = self.aliases()
        return [aliases.get(digest, digest) for digest in digests]

    def lacking_pictures(self, digests: list[bytes]) -> list[bytes]:
        """Those that `add` has yet to hear of. Files from format 1 come first, so that edited copies find them."""
        with ProjectStore.read(self.folder) as store:
            met = {digest: store.picture(digest) for digest in digests}
        keyed = [digest for digest, (picture, key) in met.items() if key and not picture]
        new = [digest for digest, (_, key) in met.items() if not key]
        return keyed + new if is_writable(self.folder) else new

    def add(self, pictures: Mapping[bytes, bytes], earlier: Mapping[bytes, bytes | None]) -> None:
        """Give each digest the key for its picture. `earlier` has the key that the file of its name had until now."""
        with ProjectStore.read(self.folder) as store:
            if not is_writable(self.folder):
                for digest, picture in pictures.items():
                    self._unsaved[digest] = _key_for(store, digest, picture, earlier.get(digest))
                return
            with store.transaction():
                for digest, picture in pictures.items():
                    store.add_picture(digest, picture, _key_for(store, digest, picture, earlier.get(digest)))

    def showing(self, picture: bytes) -> list[bytes]:
        """The keys of the files that show the picture with this hash."""
        with ProjectStore.read(self.folder) as store:
            return store.keys_showing(picture)


def _key_for(store: ProjectStore, digest: bytes, picture: bytes, earlier: bytes | None) -> bytes:
    _, own = store.picture(digest)
    if own:
        return own
    keys = store.keys_showing(picture)
    if len(keys) < 2:
        return keys[0] if keys else digest
    # Format 1 told files apart by their metadata, so a picture can have several keys, each with its own answer.
    if earlier in keys:
        return earlier
    log = AnswerLog(store)
    answered = [key for key in keys if key in log.latest]
    if len({log.answer(key) for key in answered}) > 1:
        return digest
    return (answered or keys)[0]
