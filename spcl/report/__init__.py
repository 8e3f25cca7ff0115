"""Tables, figures and the page, made from a study's folder alone."""
