"""One file for each kind of place. Each adds what it finds to a survey, and changes nothing."""
