"""`spcl evaluate`: any model on any images, by the same jobs and the same report as a study's cells."""
