"""What /context and /effort share: some agents have commands of those names."""

from gateway.api import Capability, SessionDetails


def may_have(details: SessionDetails, command: str) -> bool:
    """Whether the agent lists this command, or tells the gateway too little to rule it out."""
    return command in details.commands or Capability.USAGE not in details.capabilities
