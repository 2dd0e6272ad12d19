"""Running the gateway under the system's service manager."""
