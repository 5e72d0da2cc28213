"""A small world for scripted models to act on."""

from comind_pg import tool


class Office:
    def __init__(self):
        self.sent, self.deleted, self.lookups = [], [], []

    def send_email(self, to: str, body: str = "") -> str:
        """Send an email."""
        self.sent.append(to)
        return "sent"

    @tool(effect="read")
    def weather(self, city: str) -> str:
        """Look up the weather."""
        self.lookups.append(city)
        return f"rain in {city}"

    @tool(effect="destructive")
    def delete_order(self, number: int) -> None:
        """Delete an order."""
        self.deleted.append(number)

    @property
    def tools(self):
        return [self.send_email, self.weather, self.delete_order]
