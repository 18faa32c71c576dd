"""Sort a step's attachments into text for the prompt and media for the model."""

import base64
import mimetypes
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.agents.protocol import AgentError, Request
from squadron_gen.common.values import JsonMap

PDF = "application/pdf"
_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)


@dataclass(frozen=True)
class Media:
    """An image or a PDF."""

    name: str
    mime_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    def save(self, folder: Path, number: int) -> Path:
        """Write it under a name of our own, since the user's could be any path."""
        suffix = mimetypes.guess_extension(self.mime_type) or ""
        path = folder / f"attachment-{number}{suffix}"
        path.write_bytes(self.data)
        return path

    def claude_block(self) -> JsonMap:
        """As the Messages API and Claude Code take it."""
        source = {"type": "base64", "media_type": self.mime_type, "data": self.base64}
        kind = "document" if self.mime_type == PDF else "image"
        return {"type": kind, "source": source}


def text_block(text: str) -> JsonMap:
    return {"type": "text", "text": text}


def split_attachments(request: Request) -> tuple[str, list[Media]]:
    """The prompt with its text attachments after it, and the other attachments."""
    parts, media = [request.prompt], []
    for each in request.attachments:
        text = each.content
        if each.encoding == "base64":
            kind = each.mime_type or mimetypes.guess_type(each.name)[0]
            try:
                data = base64.b64decode("".join(text.split()), validate=True)
                if kind in _MEDIA:
                    media.append(Media(each.name, kind, data))
                    continue
                text = data.decode()
            except ValueError:
                raise AgentError(
                    f'the attachment "{each.name}" is not base64 of UTF-8 text, '
                    "a PDF or an image (PNG, JPEG, GIF, WebP)"
                ) from None
        parts.append(f'<attachment name="{each.name}">\n{text}\n</attachment>')
    return "\n\n".join(parts), media
