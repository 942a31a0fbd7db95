"""The imageio plugin that every file goes through.

imageio's own plugins cut 16-bit PNG to 8 bits, drop metadata and read three pages as RGB.
"""

from typing import Any, BinaryIO, cast

from imageio.core.v3_plugin_api import PluginV3
from imageio.v3 import imopen

from denoise.io.formats import Codec, Request
from denoise.io.limits import Limit
from denoise.io.picture import Picture


class PicturePlugin(PluginV3):
    """Moves a whole `Picture` where imageio's plugins move an array."""

    def __init__(self, request: Any, codec: Codec) -> None:
        super().__init__(request)
        self._codec = codec

    def __enter__(self) -> "PicturePlugin":
        return self

    def read_picture(self, limit: Limit) -> Picture:
        return self._codec.decode(self.request.get_file(), limit)

    def write_picture(self, picture: Picture, request: Request) -> None:
        self._codec.encode(self.request.get_file(), picture, request)


def open_stream(stream: BinaryIO, mode: str, codec: Codec) -> PicturePlugin:
    # Always a stream: given a name, imageio would also fetch URLs and look inside zip files.
    return cast(PicturePlugin, cast(Any, imopen)(stream, mode, plugin=PicturePlugin, codec=codec))
