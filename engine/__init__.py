"""The application: events, campaigns, the stages and the command line."""
