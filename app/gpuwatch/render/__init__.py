"""Tables, plots and sentences as styled text, for the dashboard and the command line alike."""
