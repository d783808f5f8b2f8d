"""The credentials of tenants and users, as a worker reads them, sends them and keeps them out of what it stores."""
