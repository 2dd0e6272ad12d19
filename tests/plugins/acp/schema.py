"""Checking messages against the schema in the agent-client-protocol package."""

_PARAMS = {
    "initialize": "InitializeRequest",
    "authenticate": "AuthenticateRequest",
    "elicitation/create": "CreateFormSessionElicitationRequest",
    "session/new": "NewSessionRequest",
    "session/load": "LoadSessionRequest",
    "session/resume": "ResumeSessionRequest",
    "session/fork": "ForkSessionRequest",
    "session/prompt": "PromptRequest",
    "session/cancel": "CancelNotification",
    "session/set_mode": "SetSessionModeRequest",
    "session/set_config_option": "SetSessionConfigOptionSelectRequest",
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
}


def check(message):
    """The schema skips what it does not know, so the data also has to come back unchanged."""
    from acp import schema  # It takes a second, which every worker would spend on collecting.

    assert message["jsonrpc"] == "2.0"
    if "method" in message:
        model, data = getattr(schema, _PARAMS[message["method"]]), message["params"]
    elif "error" in message:
        model, data = schema.Error, message["error"]
    elif action := message["result"].get("action"):
        model, data = getattr(schema, f"{action.title()}ElicitationResponse"), message["result"]
    else:
        model, data = schema.RequestPermissionResponse, message["result"]
    parsed = model.model_validate(data)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == data
