"""The image-collection task."""
