"""What a Discord message holds, as text and files: its words, and its cards of either kind."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from gateway.api import Attachment
from gateway_discord.rest import Json

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_SEPARATOR = 14


@dataclass
class Content:
    lines: list[str] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)
    unreadable: bool = False

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.lines)).strip()

    def add_message(self, message: Json) -> None:
        self.lines.append(message.get("content") or "")
        self.lines += (f"[Sticker: {item['name']}]" for item in message.get("sticker_items") or ())
        if poll := message.get("poll"):
            answers = " / ".join(answer["poll_media"].get("text", "") for answer in poll["answers"])
            self.lines.append(f"[Poll: {poll['question'].get('text', '')} ({answers})]")
        self.files += map(_attachment, message.get("attachments") or ())

    def add_cards(self, message: Json) -> None:
        for embed in message.get("embeds") or ():
            self.lines += _embed_lines(embed)
            # A link to a picture has it as its thumbnail. Any other thumbnail is an icon.
            key = "thumbnail" if embed.get("type") == "image" else "image"
            if picture := embed.get(key):
                self._add_media(picture)
        for component in message.get("components") or ():
            self._add_component(component)

    def _add_component(self, component: Json) -> None:
        """By its keys and not its type, so that a new kind is read as far as it is like others."""
        children = [*component.get("components", ()), *component.get("items", ())]
        children += (component[key] for key in ("component", "accessory") if component.get(key))
        lines = list(filter(None, _component_lines(component)))
        self.lines += lines
        if media := component.get("media") or component.get("file"):
            self._add_media(media, component.get("name"), component.get("size"))
        for child in children:
            self._add_component(child)
        is_control = component.keys() & {"custom_id", "url", "sku_id"}
        if not (lines or media or children or is_control or component.get("type") == _SEPARATOR):
            self.unreadable = True

    def _add_media(self, media: Json, name: str | None = None, size: int | None = None) -> None:
        """Only Discord's copy is fetched: the card's author chose the other address."""
        if not (copy := media.get("proxy_url")):
            self.lines.append(f"[Media: {media.get('url', '')}]")
            return
        name = name or PurePosixPath(unquote(urlsplit(copy).path)).name
        if all(file.name != name or _path(file.ref) != _path(copy) for file in self.files):
            self.files.append(_attachment(media | {"url": copy, "filename": name, "size": size}))


def _embed_lines(embed: Json) -> Iterator[str]:
    yield (embed.get("author") or {}).get("name", "")
    yield _link(embed.get("title"), embed.get("url"))
    yield embed.get("description", "")
    yield from (f"{item['name']}: {item['value']}" for item in embed.get("fields") or ())
    yield (embed.get("footer") or {}).get("text", "")
    yield embed.get("timestamp", "")


def _component_lines(component: Json) -> Iterator[str]:
    yield component.get("content", "")
    if label := component.get("label") or component.get("placeholder"):
        yield _link(label, component["url"]) if component.get("url") else f"[{label}]"
    yield " / ".join(option["label"] for option in component.get("options") or ())
    yield component.get("description", "")


def _link(label: str | None, url: str | None) -> str:
    return f"[{label}]({url})" if label and url else label or url or ""


def _path(url: str) -> str:
    return urlsplit(url).path


def _attachment(file: Json) -> Attachment:
    media_type = (file.get("content_type") or "application/octet-stream").partition(";")[0]
    name = file["filename"]
    # Discord keeps `filename` to ASCII, and puts the real name, less its suffix, in `title`.
    if title := file.get("title"):
        suffix = PurePosixPath(name).suffix
        name = title.removesuffix(suffix) + suffix
    return Attachment(
        file["url"],
        name,
        "voice" if file.get("waveform") else "image" if media_type in _IMAGES else "file",
        media_type,
        file.get("size"),
    )
