"""A reader for each product's export. It gives records in the usual field names, and the importer does the rest."""
