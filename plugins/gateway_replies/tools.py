"""The `reply` and `react` tools."""

from pydantic import Field

from gateway.api import (
    ChannelError,
    Extension,
    Gateway,
    Params,
    Tool,
    ToolCall,
    UserError,
    sendable,
)


class ReplyParams(Params):
    text: str = Field("", max_length=200_000, description="Markdown.")
    files: tuple[str, ...] = Field(
        (), max_length=10, description="Paths of files in the workspace. Images show inline."
    )


class ReactParams(Params):
    emoji: str = Field(min_length=1, max_length=16, description="Such as 👍, 👀 or 🎉.")


class Replies(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.tools = [
            Tool(
                "reply",
                "Send the user a message or files right now, without ending your turn. Use it for "
                "news during long work and to hand over files or images. Your final answer reaches "
                "the user by itself, so do not send that with this tool.",
                ReplyParams,
                self.reply,
                repeatable=True,
            ),
            Tool(
                "react",
                "Put an emoji on the user's latest message, when that says enough.",
                ReactParams,
                self.react,
                repeatable=True,
            ),
        ]

    async def instructions(self, agent: str) -> str:
        return (
            "The user talks to you through a chat app, often on a phone, and sees neither your "
            "tool calls nor your files. Your last message in a turn is sent to them."
        )

    async def reply(self, call: ToolCall, params: ReplyParams) -> str:
        if not (params.text.strip() or params.files):
            raise UserError("There is nothing to send: give text, files or both.")
        workspace = self._gateway.workspace(call.session)
        try:
            files = [await sendable(workspace, name) for name in params.files]
            await self._gateway.reply(call, params.text, files)
        except UserError as error:
            if len(params.files) + bool(params.text.strip()) == 1:
                raise
            raise UserError(f"{error} Nothing else was sent either: send the rest again.") from None
        return "Sent."

    async def react(self, call: ToolCall, params: ReactParams) -> str:
        if not (message := call.session.last_message):
            raise UserError("There is no message to react to.")
        try:
            await self._gateway.react(call.session.address, message, params.emoji)
        except ChannelError as error:
            raise UserError(f"The reaction was not shown: {error}") from None
        return "Done."
