"""`spcl check`: a study's jobs on a few images, before the study joins a queue."""
