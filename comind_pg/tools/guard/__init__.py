"""Self-preservation: refusing a tool call that would touch the runtime itself."""
