"""`spcl bench`: whole epochs on the same JPEG files, model, batch size and cores, beside the usual tools."""
