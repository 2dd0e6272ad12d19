"""Checking messages against the schema in the agent-client-protocol package."""

from acp import schema

_PARAMS = {
    "initialize": schema.InitializeRequest,
    "authenticate": schema.AuthenticateRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/resume": schema.ResumeSessionRequest,
    "session/fork": schema.ForkSessionRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
    "session/set_mode": schema.SetSessionModeRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
}


def check(message):
    """The schema skips what it does not know, so the data also has to come back unchanged."""
    assert message["jsonrpc"] == "2.0"
    if "method" in message:
        model, data = _PARAMS[message["method"]], message["params"]
    elif "error" in message:
        model, data = schema.Error, message["error"]
    elif action := message["result"].get("action"):
        model, data = getattr(schema, f"{action.title()}ElicitationResponse"), message["result"]
    else:
        model, data = schema.RequestPermissionResponse, message["result"]
    parsed = model.model_validate(data)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == data
