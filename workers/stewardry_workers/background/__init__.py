"""What a worker does beside its tasks: delivering trigger events and notifications, and syncing schedules."""
