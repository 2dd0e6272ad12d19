"""The ways to another machine, and the bridge at their far end."""
