"""The services that send webhooks: how each one signs a request, and where it puts the event and its id."""
