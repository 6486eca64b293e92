"""The search page and the MCP server: read-only layers on the public API."""
