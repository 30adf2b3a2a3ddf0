"""`report`: a list of sections, which are written as text, as JSON or as one HTML page."""
