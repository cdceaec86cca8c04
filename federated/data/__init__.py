"""From a site's own files to its cohort."""
